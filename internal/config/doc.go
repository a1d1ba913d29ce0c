// Package config reads a node's properties, resolves the settings of topics and
// groups, and checks the changes that clients ask for.
//
// Every setting is declared once, in a file whose name starts with settings.
// Validation, DescribeConfigs and docs/settings.md all derive from those declarations.
//
// A Config is immutable and safe for concurrent use, and holds only values that
// passed their declaration's check. Every error is one line that names the
// cause and the remedy. The package imports no other package of this module.
package config
