#!/usr/bin/env bash
# Runs each fuzz target of the module in turn, as "go test" takes one at a time.
# Usage: tools/fuzz.sh DURATION
set -euo pipefail

duration=${1:?usage: tools/fuzz.sh DURATION}
go=${GO:-go}

# "go test -list" prints a package's targets, then "ok PACKAGE".
targets=$("$go" test -list '^Fuzz' ./... |
  awk '/^Fuzz/ { names[n++] = $1 } /^ok/ { for (i = 0; i < n; i++) print $2, names[i]; n = 0 }')
if [[ -z $targets ]]; then
  echo "no fuzz target found" >&2
  exit 1
fi
while read -r package target; do
  echo "== $target in $package"
  "$go" test -run '^$' -fuzz "^$target\$" -fuzztime "$duration" "$package"
done <<<"$targets"
