#!/usr/bin/env bash
# Runs every fuzz target of the module for DURATION, JOBS of them at a time, and fails if any does.
# The processors are shared out among the jobs. PATTERN picks some of the targets.
# Usage: tools/fuzz.sh DURATION [JOBS [PATTERN]]
set -euo pipefail

usage="usage: tools/fuzz.sh DURATION [JOBS [PATTERN]], such as: tools/fuzz.sh 5m 2"
duration=${1:?$usage} jobs=${2:-1} pattern=${3:-}
if [[ ! $jobs =~ ^[1-9][0-9]*$ ]]; then
  echo "$usage" >&2
  exit 2
fi
go=${GO:-go}
workers=$(($(nproc) > jobs ? $(nproc) / jobs : 1))
cd "$(dirname "$0")/.."

# Each line is a package's directory and a target.
targets=$(grep -rEo --include='*_test.go' '^func Fuzz\w*' . | sed -E 's|/[^/]*:func | |' | grep -E -e "$pattern" | sort || true)
if [[ -z $targets ]]; then
  echo "no fuzz target found" >&2
  exit 1
fi

# Prints one line for a target that is clean, and all the output of one that is not.
fuzz() {
  local package=$1 target=$2 output
  # Without a limit, shrinking each new input can take a minute in which nothing is tried.
  if output=$("$go" test "$package" -run '^$' -fuzz "^$target\$" -fuzztime "$duration" -fuzzminimizetime 100x \
    -parallel "$workers" -timeout 0 2>&1) && [[ $output == *"execs: "* ]]; then
    echo "ok    $target in $package: $(grep -Eo 'execs: [0-9]+' <<<"$output" | tail -n 1)"
  else
    printf 'FAIL  %s in %s:\n%s\n' "$target" "$package" "$output"
    return 1
  fi
}
export -f fuzz
export go duration workers

echo "$(wc -l <<<"$targets") targets, $duration each, $jobs at a time with $workers worker(s) each"
xargs -P "$jobs" -L 1 bash -c 'fuzz "$@"' fuzz <<<"$targets" || exit 1
