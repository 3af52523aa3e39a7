#!/bin/sh
# The three commonest words on standard input.
export LC_ALL=C
tr -cs '[:alpha:]' '\n' | tr '[:upper:]' '[:lower:]' | sort | uniq -c | sort -k1,1nr -k2 | head -n 3
