#!/bin/sh
set -e

# For a removal dpkg passes "remove", and rpm the number of versions that will be left.
case $1 in remove | 0) ;; *) exit 0 ;; esac

if [ -d /run/systemd/system ]; then
  systemctl stop penstock.service
fi
if command -v systemctl >/dev/null; then
  systemctl --quiet disable penstock.service || true
fi
