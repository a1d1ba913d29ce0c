#!/bin/sh
# Starts and restarts nothing: a new node is not formatted yet, and a running one must wait for its turn in a roll.
set -e
root=${DPKG_ROOT:-} # Set when dpkg installs into another tree without entering it.

known() {
	if [ -n "$root" ]; then grep -q '^kontiki:' "$root/etc/$1"; else getent "$1" kontiki >/dev/null; fi
}
known group || groupadd ${root:+--prefix "$root"} --system kontiki
known passwd || useradd ${root:+--prefix "$root"} --system --gid kontiki --comment Kontiki \
	--home-dir /var/lib/kontiki --no-create-home --shell /usr/sbin/nologin kontiki

# A disk that is already mounted there belongs to root. Any other owner is the operator's choice.
data=$root/var/lib/kontiki
mkdir -p "$data"
if [ "$(stat -L -c %u "$data")" = 0 ]; then
	if [ -n "$root" ]; then owner=$(grep '^kontiki:' "$root/etc/passwd" | cut -d: -f3,4); else owner=kontiki:kontiki; fi
	chown "$owner" "$data"
	chmod 0750 "$data"
fi

if [ -d "$root/run/systemd/system" ]; then
	systemctl daemon-reload || true
fi

# dpkg passes "configure" and the old version, if any; rpm passes the number of versions installed.
case "$1:${2:-}" in
configure: | 1:) echo "Kontiki is not started. See /usr/share/doc/kontiki/install.md." ;;
configure:* | 2:) echo "Running Kontiki nodes keep the old version until they restart. Use: kctl cluster roll" ;;
esac
