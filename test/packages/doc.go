// Package packages checks what `make dist` builds, as an operator would meet it: it installs,
// upgrades and purges the .deb in a scratch root, runs a cluster from the installed units and
// properties, and has systemd, rpm and three shells read their files.
//
// `make packages` builds the files and runs these tests, which have the build tag "packages".
// They change nothing outside their own directories.
package packages
