// Package config reads a node's properties and resolves the settings of topics.
//
// Every setting is declared once, in settings.go. Validation, DescribeConfigs
// and docs/settings.md all derive from those declarations.
//
// A Config is immutable and safe for concurrent use, and holds only values that
// passed their declaration's check. Every error is one line that names the
// cause and the remedy. The package imports no other package of this module.
package config
