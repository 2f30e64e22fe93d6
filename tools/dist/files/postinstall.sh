#!/bin/sh
# Starts nothing. A first start fixes the node's id, so the settings come first,
# and the brokers of a cluster must restart one at a time.
set -e

# The package does not own this directory, so that no removal can take it.
[ -e /var/lib/penstock ] || install -d -m 0750 -o penstock -g penstock /var/lib/penstock

[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload || true
if systemctl --quiet is-active penstock.service; then
  echo 'Penstock still runs the previous version. When it suits you: systemctl restart penstock'
elif ! systemctl --quiet is-enabled penstock.service; then
  echo 'Edit /etc/penstock/server.properties, and then: systemctl enable --now penstock'
fi
