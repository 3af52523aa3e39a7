#!/bin/sh
# One member of an array: counts the primes in the thousand numbers that COOP_TASK_ID picks.
#   coop submit --array 1-12 --input primes.sh -- sh primes.sh
last=$((COOP_TASK_ID * 1000))
count=0
n=$((last - 999))
while [ "$n" -le "$last" ]; do
  divisor=2
  while [ $((divisor * divisor)) -le "$n" ] && [ $((n % divisor)) -ne 0 ]; do divisor=$((divisor + 1)); done
  if [ "$n" -gt 1 ] && [ $((divisor * divisor)) -gt "$n" ]; then count=$((count + 1)); fi
  n=$((n + 1))
done
# Holds its core for a while, as real work would.
sleep 3
echo "$count primes from $((last - 999)) to $last"
