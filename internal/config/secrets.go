package config

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// MayShow reports whether the value of a node's, topic's or group's setting is known
// to be no secret. A setting that this release does not know may be one.
func MayShow(name string) bool {
	for _, d := range []*declaration{nodeSetting(name), groupSettings[name], topicSetting(name)} {
		if d != nil {
			return !d.isSecret()
		}
	}
	return false
}

var leadingName = regexp.MustCompile(`^[\w./-]*`)

// NameOnly shortens a misplaced argument to its start, since a password may follow.
func NameOnly(argument string) string {
	if name := leadingName.FindString(argument); name != argument {
		return name + "..."
	}
	return argument
}

// Conceal puts the variables back wherever err repeats what a provider gave.
func (c *Config) Conceal(err error) error {
	if err == nil {
		return nil
	}
	if text := c.conceal(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}

func (c *Config) conceal(text string) string {
	variables := map[string]string{}
	for value, whole := range c.variables {
		for _, part := range append(splitList(value), strings.TrimSpace(value)) {
			shown := strings.TrimSuffix(quote(part), "...")
			variables[strings.ToLower(part)], variables[strings.ToLower(shown[1:len(shown)-1])] = whole, whole
		}
	}
	delete(variables, "")
	if len(variables) == 0 {
		return text
	}
	parts := slices.SortedFunc(maps.Keys(variables), func(a, b string) int { return len(b) - len(a) })
	for i, part := range parts {
		parts[i] = regexp.QuoteMeta(part)
	}
	// Only whole words, or a node.id of 1 would garble every number, and a protocol every name of a setting.
	pattern, err := regexp.Compile(`(?i)(^|[^\w.])(` + strings.Join(parts, "|") + `)($|[^\w.])`)
	if err != nil {
		return "a setting that a provider gives cannot be used: check the values of the ${...} variables"
	}
	// Each search goes on from the end of the value, since the mark after it may also be the one before the next, as in HOST:PORT.
	var concealed strings.Builder
	for {
		found := pattern.FindStringSubmatchIndex(text)
		if found == nil {
			return concealed.String() + text
		}
		start, end := found[4], found[5]
		concealed.WriteString(text[:start] + oneLine.Replace(variables[strings.ToLower(text[start:end])]))
		text = text[end:]
	}
}
