#!/bin/sh
# Stops the nodes when the package is removed ("remove" from dpkg, 0 from rpm), but not when it is upgraded.
set -e
if { [ "$1" = remove ] || [ "$1" = 0 ]; } && [ -d "${DPKG_ROOT:-}/run/systemd/system" ]; then
	systemctl disable --now kbroker.service kcontroller.service || true
fi
