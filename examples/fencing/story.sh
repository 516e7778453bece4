#!/bin/sh
# A writer stalls with the lock, loses it, and wakes after its successor has written.
set -eu
cd "$(dirname "$0")"
PATH=/zklease:$PATH
until pg_isready --quiet; do sleep 1; done
psql --quiet --set ON_ERROR_STOP=1 --file schema.sql

# It never renews its ttl: to the lock, that is a process that has been paused.
stalled=$(zklease acquire ledger --ttl 2s --output json | sed -n 's/.*"token": \([0-9]*\).*/\1/p')
ZKLEASE_TOKEN=$stalled sh write.sh 'first holder'

zklease run ledger -- sh write.sh 'second holder'

if ZKLEASE_TOKEN=$stalled sh write.sh 'first holder, too late'; then
  echo 'The stale write was accepted.'
  exit 1
fi
psql --no-align --tuples-only --command "SELECT 'The ledger has: ' || string_agg(entry, '; ') FROM ledger"
