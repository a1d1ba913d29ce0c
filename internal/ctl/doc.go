// Package ctl holds kctl's commands. It is a client: it reaches a cluster
// through the Kafka protocol and never imports the servers.
//
// Every command keeps the same promises. Results go to standard output, as a
// table or, with --json, as JSON; remarks go to standard error. A failure is
// one line that names the cause and, where there is one, the remedy. Every wait
// for the cluster has a deadline. Text that came from the cluster reaches a
// terminal only through printable, quoted or writeJSON. docs/kctl.md
// begins with the conventions for flags, confirmation and JSON, and
// conventions_test.go holds every command to them.
//
// A file's name starts with its noun. The methods of admin gather from the
// cluster and return values, which are also the JSON; they never print.
// docs/kctl.md is generated from the commands' help.
package ctl
