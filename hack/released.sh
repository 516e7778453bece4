#!/usr/bin/env bash
# Unpacks the last release from git history, for the tests that upgrade from it, and prints its directory.
set -euo pipefail
cd "$(dirname "$0")/.."

RELEASED=1c79c4d

dir=$(dirname "$(hack/tools.sh --bin)")/released/$RELEASED
if [[ ! -d $dir ]]; then
  if ! git cat-file -e "$RELEASED^{commit}" 2>/dev/null; then
    echo "The upgrade tests need the commit $RELEASED, which this clone lacks: run git fetch --unshallow" >&2
    exit 1
  fi
  mkdir -p "$dir.$$"
  git archive "$RELEASED" | tar -x -C "$dir.$$"
  mv "$dir.$$" "$dir"
fi
echo "$dir"
