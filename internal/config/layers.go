package config

import (
	"maps"
	"slices"
	"strconv"
)

// WithDynamic returns c under the settings that the metadata holds, in place of
// any that it had. A broker's own override beats the cluster default, which beats
// the file. Entries that this build cannot apply live are left out.
func (c *Config) WithDynamic(clusterDefaults, brokerOverrides map[string]string) *Config {
	next := *c
	next.clusterDefaults, next.brokerOverrides = liveOnly(clusterDefaults), liveOnly(brokerOverrides)
	// Every image passes through here, so only what the old or the new layers name is resolved again.
	var named []*declaration
	for _, layer := range [...]map[string]string{c.clusterDefaults, c.brokerOverrides, next.clusterDefaults, next.brokerOverrides} {
		for name := range layer {
			named = append(named, nodeSettings[name])
		}
	}
	next.values = slices.Clone(c.values)
	for i, d := range declarations {
		for synonym := d; synonym != nil; synonym = synonym.standIn {
			if slices.Contains(named, synonym) {
				next.values[i] = d.convert(next.inForce(d))
			}
		}
	}
	return &next
}

// Decided returns what this file says of the settings that the active controller applies for the whole cluster.
func (c *Config) Decided() map[string]string {
	decided := maps.Clone(c.static)
	maps.DeleteFunc(decided, func(name, _ string) bool { return !nodeSetting(name).isDecided })
	for name := range decided {
		if c.provided[name] {
			decided[name] = Hidden
		}
	}
	return decided
}

// WithDecided returns c with the active controller's Decided in place of its own file's, for
// telling clients what really applies. A node keeps its own value of a setting that it uses too.
func (c *Config) WithDecided(decided map[string]string) *Config {
	next := *c
	next.static, next.provided = maps.Clone(c.static), map[string]bool{}
	maps.Copy(next.provided, c.provided)
	for _, d := range declarations {
		if _, own := c.static[d.Name]; !d.isDecided || own && d.scope == both {
			continue
		}
		delete(next.static, d.Name)
		if next.provided[d.Name] = decided[d.Name] == Hidden; next.provided[d.Name] {
			next.static[d.Name] = d.fallback
		} else if text, ok := d.override(d.Name, decided); ok {
			next.static[d.Name] = text
		}
	}
	next.resolve()
	return &next
}

func liveOnly(given map[string]string) map[string]string {
	layer := map[string]string{}
	for name, text := range given {
		if d := nodeSetting(name); d != nil && d.isLive {
			if text, err := d.check(name, text); err == nil {
				layer[name] = text
			}
		}
	}
	return layer
}

func (c *Config) resolve() {
	c.values = make([]any, len(declarations))
	for i, d := range declarations {
		c.values[i] = d.convert(c.inForce(d))
	}
}

// given returns the text of the strongest layer that names d.
func (c *Config) given(d *declaration) (string, bool) { return c.givenAs(d.Name) }

func (c *Config) givenAs(name string) (string, bool) {
	for _, layer := range [...]map[string]string{c.brokerOverrides, c.clusterDefaults, c.static} {
		if text, ok := layer[name]; ok {
			return text, true
		}
	}
	return "", false
}

// own returns d's given text or its default, without regard to synonyms.
func (c *Config) own(d *declaration) string {
	if text, ok := c.given(d); ok {
		return text
	}
	return d.fallback
}

// inForce returns the text of d or of its first synonym that has one, in d's unit.
func (c *Config) inForce(d *declaration) string {
	if text := c.own(d); text != "" || d.standIn == nil {
		return text
	}
	text := c.inForce(d.standIn)
	if d.unit == d.standIn.unit || number(text) < 0 {
		return text
	}
	return strconv.FormatInt(number(text)*int64(d.standIn.unit/d.unit), 10)
}
