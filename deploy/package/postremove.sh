#!/bin/sh
# Keeps the data, and the user that owns it, even on a purge.
set -e
if [ "$1" = remove ] || [ "$1" = 0 ]; then
	if [ -d "${DPKG_ROOT:-}/run/systemd/system" ]; then
		systemctl daemon-reload || true
	fi
	echo "Kontiki's data, in /var/lib/kontiki and any other log.dirs, is kept."
fi
