package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// scope says which processes read a setting.
type scope string

const (
	brokers     scope = "broker"
	controllers scope = "controller"
	both        scope = "both"
)

// declaration is everything that is known about a setting, whatever its Go type.
type declaration struct {
	// Name is the name of the property.
	Name string

	syntax
	index          int // In declarations and in Config.values.
	scope          scope
	fallback       string // The default; empty if there is none.
	kafkaDefault   string // Only where it differs from ours.
	help           string
	isLive         bool
	isDecided      bool         // Brokers report the active controller's value.
	isHidden       bool         // Described only where it is set.
	isEmptyAtFirst bool         // Its default is the empty text, rather than none.
	topicName      string       // The topic setting whose default this is.
	groupName      string       // The group setting whose default this is.
	standIn        *declaration // Consulted when this one has no value.
	convert        func(string) any

	isPerListener, isPerMechanism bool // Which prefixes its name may have.
}

// These are filled while the package's variables are initialised, and never change afterwards.
var (
	declarations  []*declaration
	nodeSettings  = map[string]*declaration{}
	topicSettings = map[string]*declaration{}
	groupSettings = map[string]*declaration{}
)

// Setting is a declared property whose values have type T.
type Setting[T any] struct{ *declaration }

func declare[T any](scope scope, name, fallback string, k kind[T], help string) Setting[T] {
	d := &declaration{
		Name: name, syntax: k.syntax, index: len(declarations), scope: scope, fallback: fallback, help: help,
		convert: func(text string) any { return k.value(text) },
	}
	declarations = append(declarations, d)
	nodeSettings[name] = d
	return Setting[T]{d}
}

// topic makes s the default of a topic setting, which takes the same values.
// Such a default is live: the metadata can override the file.
func (s Setting[T]) topic(name string) Setting[T] {
	s.topicName, s.isLive = name, true
	topicSettings[name] = s.declaration
	return s
}

// group makes s the default of a group setting, which takes the same values.
func (s Setting[T]) group(name string) Setting[T] {
	s.groupName = name
	groupSettings[name] = s.declaration
	return s
}

// live lets the metadata override the file. Whoever uses s must then read it under WithDynamic.
func (s Setting[T]) live() Setting[T] {
	s.isLive = true
	return s
}

// decided marks a setting that the active controller applies for the whole cluster.
func (s Setting[T]) decided() Setting[T] {
	s.isDecided = true
	return s
}

// hidden leaves s out of a broker's description until it is set, as Kafka does.
func (s Setting[T]) hidden() Setting[T] {
	s.isHidden = true
	return s
}

// emptyByDefault has s described with an empty default, as Kafka does.
func (s Setting[T]) emptyByDefault() Setting[T] {
	s.isEmptyAtFirst = true
	return s
}

// or names the synonym that counts when s has no value.
func (s Setting[T]) or(standIn Setting[T]) Setting[T] {
	s.standIn = standIn.declaration
	return s
}

func (s Setting[T]) inKafka(fallback string) Setting[T] {
	s.kafkaDefault = fallback
	return s
}

// Get returns the value in force. It takes no lock and allocates nothing.
func (s Setting[T]) Get(c *Config) T { return c.values[s.index].(T) }

// IsSet reports whether the setting or one of its synonyms was given a value.
func (s Setting[T]) IsSet(c *Config) bool {
	for d := s.declaration; d != nil; d = d.standIn {
		if _, ok := c.given(d); ok {
			return true
		}
	}
	return false
}

// maxValueBytes is the most that the protocol's older strings can carry.
const maxValueBytes = math.MaxInt16

const moveTheComment = "a # comment after a value is read as part of the value; move it to a line of its own"

var (
	trailingComment  = regexp.MustCompile(`(^|\s)#`)
	providerVariable = regexp.MustCompile(`\$\{[^}]*\}`)
)

func (d *declaration) isSecret() bool { return d.wireType == kmsg.ConfigTypePassword }

// check returns the canonical spelling of a value that was given under name.
func (d *declaration) check(name, text string) (string, error) {
	cleaned, remedy := d.judge(text)
	switch {
	case remedy == "":
		return cleaned, nil
	case d.isSecret() || d.fault != nil:
		return "", fmt.Errorf("invalid value for %s: %s", name, remedy)
	}
	return "", invalid(name, strings.TrimSpace(text), remedy)
}

// judge returns the canonical spelling of a value, or else a remedy that repeats nothing of it.
func (d *declaration) judge(text string) (cleaned, remedy string) {
	if text = strings.TrimSpace(text); len(text) > maxValueBytes && !d.isSecret() {
		return "", fmt.Sprintf("it has %d bytes, and the limit is %d", len(text), maxValueBytes)
	}
	if d.fault != nil {
		if err := d.fault(text); err != nil {
			return "", err.Error()
		}
	}
	cleaned, ok := d.clean(text)
	switch {
	case strings.ContainsRune(text, utf8.RuneError) || !utf8.ValidString(text):
		return "", "it is not UTF-8; save the file in that encoding"
	case d.isSecret(): // It may hold anything.
	case trailingComment.MatchString(text), !ok && strings.Contains(text, "#"):
		return "", moveTheComment
	case providerVariable.MatchString(text):
		return "", "this ${...} is not expanded; write the value itself, or in a node's file a variable of one of config.providers"
	case isQuoted(text):
		return "", "quotes are read as part of the value; remove them"
	}
	if !ok {
		return "", "use " + d.allowed
	}
	return cleaned, ""
}

func isQuoted(text string) bool {
	return len(text) >= 2 && text[0] == text[len(text)-1] && (text[0] == '"' || text[0] == '\'')
}

func invalid(name, text, remedy string) error {
	return fmt.Errorf("invalid value %s for %s: %s", quote(text), name, remedy)
}

// quote keeps a user's text on one line and of a readable length.
func quote(text string) string {
	const most = 200
	if len(text) > most {
		return strconv.Quote(text[:most]) + "..."
	}
	return strconv.Quote(text)
}
