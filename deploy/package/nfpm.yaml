# The .deb and the .rpm. build.sh runs nfpm in the directory that it has laid out as the tarball.
name: kontiki
arch: ${ARCH}
version: ${VERSION}
section: net
maintainer: The Kontiki maintainers
homepage: https://github.com/kontiki-log/kontiki
description: |-
  Kafka cluster without a JVM
  kbroker keeps the records, kcontroller keeps the metadata, and kctl is the tool.
  Kafka's clients and tools work unmodified.
umask: 0o022

# /var/lib/kontiki is not listed, so that no package manager ever removes it.
contents:
  - {src: bin/*, dst: /usr/bin/}
  - {src: lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {src: share/bash-completion/completions/kctl, dst: /usr/share/bash-completion/completions/kctl}
  - {src: share/fish/vendor_completions.d/kctl.fish, dst: /usr/share/fish/vendor_completions.d/kctl.fish}
  - {src: share/zsh/site-functions/_kctl, dst: /usr/share/zsh/vendor-completions/_kctl, packager: deb}
  - {src: share/zsh/site-functions/_kctl, dst: /usr/share/zsh/site-functions/_kctl, packager: rpm}
  - {src: share/doc/kontiki, dst: /usr/share/doc/kontiki, type: tree}
  - {src: share/kontiki, dst: /usr/share/kontiki, type: tree}
  - {dst: /etc/kontiki, type: dir}
  - {src: share/kontiki/config/broker-1.properties, dst: /etc/kontiki/broker.properties, type: config|noreplace}
  - {src: share/kontiki/config/controller-101.properties, dst: /etc/kontiki/controller.properties, type: config|noreplace}

scripts:
  postinstall: ../scripts/postinstall.sh
  preremove: ../scripts/preremove.sh
  postremove: ../scripts/postremove.sh

rpm:
  buildhost: localhost # So that any machine builds the same bytes.

overrides:
  deb:
    depends: [passwd]
  rpm:
    depends: [/usr/sbin/useradd]
