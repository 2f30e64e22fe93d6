#!/usr/bin/env bash
# "tools/bpf.sh build" compiles the profiler's eBPF programs. "tools/bpf.sh check" fails unless the committed
# ones come from the committed source.
#
# Only the same clang gives the same bytes. So a build also records its clang and the digests of what went in and
# came out, and with another clang the check rests on those.
set -euo pipefail
cd "$(dirname "$0")/../internal/profile/bpf"

readonly clang=${CLANG:-clang} record=built.txt

compile_into() {
  "${GO:-go}" tool bpf2go -cc "$clang" -strip "${LLVM_STRIP:-llvm-strip}" -target amd64,arm64 -go-package bpf \
    -output-dir "$1" -output-stem programs -type histogram -type spent Profile c/profile.c -- \
    -nostdinc -Wall -Wextra -Wno-unused-parameter -Werror
}

version() { "$clang" --version | sed -n 1p; }
digests() { sha256sum c/*.[ch] programs_*; }

fail() {
  echo "$1; run \"make bpf\" and commit the result" >&2
  exit 1
}

export LC_ALL=C
case ${1:-} in
build)
  clang-format -i c/*.[ch]
  compile_into .
  { version && digests; } >$record
  ;;
check)
  clang-format --dry-run --Werror c/*.[ch]
  diff <(tail -n +2 $record) <(digests) || fail "the eBPF source or objects have changed since they were built"
  fresh=$(mktemp -d)
  trap 'rm -r "$fresh"' EXIT
  compile_into "$fresh"
  if [[ $(version) != "$(head -n 1 $record)" ]]; then
    echo "the objects are from $(head -n 1 $record), so only their digests were compared"
    exit
  fi
  for file in programs_*; do
    cmp "$file" "$fresh/$file" || fail "$file is not what its source compiles to"
  done
  ;;
*)
  echo "usage: $0 build|check" >&2
  exit 2
  ;;
esac
