# main.go runs nfpm in a directory that has files/ and what was built for one architecture.
name: penstock
arch: ${PACKAGE_ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
section: net
priority: optional
maintainer: the Penstock authors
description: |-
  Message broker that speaks Apache Kafka's protocol
  Kafka's clients and tools work against it unchanged. This package has the
  broker, its command line and a systemd unit.
umask: 0o022

contents:
  - { src: penstock, dst: /usr/bin/penstock, file_info: { mode: 0o755 } }
  - { dst: /etc/penstock, type: dir, file_info: { mode: 0o755 } }
  - src: files/server.properties
    dst: /etc/penstock/server.properties
    type: config|noreplace
    file_info: { mode: 0o640, group: penstock } # it may hold passwords
  - { src: files/penstock.service, dst: /usr/lib/systemd/system/penstock.service, file_info: { mode: 0o644 } }
  - { src: completions/penstock.bash, dst: /usr/share/bash-completion/completions/penstock }
  - { src: completions/penstock.fish, dst: /usr/share/fish/vendor_completions.d/penstock.fish }
  - { src: completions/penstock.zsh, dst: /usr/share/zsh/vendor-completions/_penstock, packager: deb }
  - { src: completions/penstock.zsh, dst: /usr/share/zsh/site-functions/_penstock, packager: rpm }
  - { src: manual, dst: /usr/share/doc/penstock, type: tree }

scripts:
  preinstall: files/preinstall.sh
  postinstall: files/postinstall.sh
  preremove: files/preremove.sh
  postremove: files/postremove.sh

deb:
  predepends: [passwd]
rpm:
  buildhost: localhost # the same bytes on any machine
overrides:
  rpm:
    depends: [/bin/sh, /usr/sbin/useradd]
