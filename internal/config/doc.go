// Package config reads a node's properties, resolves the settings of topics and
// groups, and checks the changes that clients ask for.
//
// Every setting is declared once, in a file whose name starts with settings.
// Validation, DescribeConfigs and docs/settings.md all derive from those declarations.
// A declaration has a kind, which says what texts it accepts, how each is spelt
// canonically, and what Go value it stands for.
//
// A value comes from the first of these that has one: a topic's or group's own, the
// broker's in the metadata, the cluster's default there, the file, and the declaration (layers.go).
//
// The security settings are resolved for each listener, under its prefixes, into a Security. A client's
// file gives one too. No error, warning or description repeats a password or what a provider gave.
//
// A Config is immutable and safe for concurrent use, and holds only values that
// passed their declaration's check. Every error is one line that names the
// cause and the remedy. The package imports no other package of this module.
package config
