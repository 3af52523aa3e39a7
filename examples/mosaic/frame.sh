#!/bin/sh
# Finds the piece of sky that holds every image.
set -eu
mImgtbl . raw.tbl
mMakeHdr raw.tbl mosaic.hdr
