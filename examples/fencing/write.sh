#!/bin/sh
# Adds an entry to the ledger, unless a later holder of the lock has already written.
set -eu
psql --quiet --single-transaction --output /dev/null --file - \
  --set ON_ERROR_STOP=1 --set token="$ZKLEASE_TOKEN" --set entry="$1" <<'SQL'
SELECT fence('ledger', :'token');
INSERT INTO ledger VALUES (:'entry');
SQL
