package config

import (
	"slices"
	"strings"
)

// listenerPrefix starts the settings that apply to one listener.
const listenerPrefix = "listener.name."

func prefixOf(listener string) string { return listenerPrefix + strings.ToLower(listener) + "." }

// perListener lets s be given as listener.name.LISTENER.NAME.
func (s Setting[T]) perListener() Setting[T] {
	s.isPerListener = true
	return s
}

// perMechanism also lets s be given as listener.name.LISTENER.MECHANISM.NAME.
func (s Setting[T]) perMechanism() Setting[T] {
	s.isPerMechanism = true
	return s.perListener()
}

// prefixed is the name of a setting, taken apart. The prefixes are in lower case.
type prefixed struct{ listener, mechanism, setting string }

// splitPrefix finds the name of one of our or Kafka's settings after a listener's prefix.
// Any other name is all setting.
func splitPrefix(name string) prefixed {
	rest, ok := strings.CutPrefix(name, listenerPrefix)
	const longest = 512 // A huge name must not cost time.
	for i := 1; ok && i < len(rest) && len(rest) <= longest; i++ {
		setting := rest[i+1:]
		if rest[i] != '.' || nodeSettings[setting] == nil && !slices.Contains(kafkaNodeNames(), setting) {
			continue
		}
		head := strings.ToLower(rest[:i])
		if dot := strings.LastIndexByte(head, '.'); dot > 0 && slices.Contains(mechanismNames, strings.ToUpper(head[dot+1:])) {
			return prefixed{head[:dot], head[dot+1:], setting}
		}
		return prefixed{listener: head, setting: setting}
	}
	return prefixed{setting: name}
}

func (p prefixed) String() string {
	switch {
	case p.listener == "":
		return p.setting
	case p.mechanism == "":
		return prefixOf(p.listener) + p.setting
	}
	return prefixOf(p.listener) + strings.ToLower(p.mechanism) + "." + p.setting
}

// nodeSetting returns the declaration that a name stands for, with any prefixes that it may have, or nil.
func nodeSetting(name string) *declaration {
	p := splitPrefix(name)
	d := nodeSettings[p.setting]
	if d == nil || p.listener != "" && !d.isPerListener || p.mechanism != "" && !d.isPerMechanism {
		return nil
	}
	return d
}

// view is a file as one listener, and perhaps one of its mechanisms, sees it. A client's has neither.
type view struct {
	*Config
	listener, mechanism string
}

// find returns the most specific name under which the file gives d, and its text; or else d's own name and default.
func (v view) find(d *declaration) (name, text string) {
	for _, p := range [...]prefixed{{v.listener, v.mechanism, d.Name}, {v.listener, "", d.Name}, {"", "", d.Name}} {
		if text, ok := v.static[p.String()]; ok {
			return p.String(), text
		}
	}
	return d.Name, d.fallback
}

// nameFor is the most specific name that a setting can have in this view.
func (v view) nameFor(setting string) string {
	return prefixed{v.listener, v.mechanism, setting}.String()
}

func (s Setting[T]) in(v view) T {
	_, text := v.find(s.declaration)
	return s.convert(text).(T)
}

func (s Setting[T]) nameIn(v view) string {
	name, _ := v.find(s.declaration)
	return name
}
