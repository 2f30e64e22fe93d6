#!/bin/sh
# The data stays, even after a purge, and so does the user who owns it.
set -e

if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
fi
case $1 in
remove | 0) echo 'Penstock is removed. Its data and the user penstock are kept.' ;;
esac
