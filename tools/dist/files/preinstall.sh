#!/bin/sh
# Runs before the files are unpacked, since the settings belong to the group.
set -e

getent group penstock >/dev/null || groupadd --system penstock
getent passwd penstock >/dev/null ||
  useradd --system --gid penstock --home-dir /var/lib/penstock --no-create-home \
    --shell /usr/sbin/nologin --comment 'Penstock message broker' penstock
