package consumer

import (
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// Matching takes time in proportion to an expression's steps, for every topic in the cluster.
const (
	maxRegexBytes = 4096
	maxRegexSteps = 8192
)

// A pattern is a regular expression and the topics that it matches.
type pattern struct {
	// compiled is nil for a stored expression that cannot be compiled here. It then gains no topics.
	compiled *regexp.Regexp
	topics   []string // sorted
	users    int      // subscriptions
	// unwritten says that topics has changed since its record. That waits for the next target, as topics often come in bursts.
	unwritten bool
	sight
}

func compile(regex string) (*regexp.Regexp, error) {
	if len(regex) > maxRegexBytes {
		return nil, wire.Errorf(kerr.InvalidRegularExpression, "SubscribedTopicRegex is %d bytes long; the limit is %d.", len(regex), maxRegexBytes)
	}
	if tree, err := syntax.Parse(regex, syntax.Perl); err == nil && steps(tree) > maxRegexSteps {
		return nil, wire.Errorf(kerr.InvalidRegularExpression,
			"SubscribedTopicRegex has %d steps once its repeats are written out; the limit is %d: `%s`", steps(tree), maxRegexSteps, regex)
	}
	compiled, err := regexp.Compile(regex)
	if err != nil {
		return nil, wire.Errorf(kerr.InvalidRegularExpression, "SubscribedTopicRegex `%s` is not a valid regular expression: %v.", regex, err)
	}
	// So a match of the whole name is the one found. Adding anchors to the text instead could change its meaning.
	compiled.Longest()
	return compiled, nil
}

// steps is about how many instructions an expression compiles to.
func steps(re *syntax.Regexp) int {
	if re.Op == syntax.OpLiteral {
		return len(re.Rune)
	}
	n := 1
	for _, sub := range re.Sub {
		n += steps(sub)
	}
	if re.Op == syntax.OpRepeat {
		n *= max(1, re.Min, re.Max)
	}
	return n
}

func (p *pattern) matches(name string) bool {
	if p.compiled == nil {
		_, stored := slices.BinarySearch(p.topics, name)
		return stored
	}
	at := p.compiled.FindStringIndex(name)
	return at != nil && at[0] == 0 && at[1] == len(name)
}

// Matches is an expression and the topics that it matches in some image.
type Matches struct {
	regex  string
	image  *metadata.Image
	topics []string // sorted
}

// Match tries an expression on every topic. That can take seconds, so it is done
// between steps, where it holds up nobody but the member that asked.
func Match(regex string, img *metadata.Image) *Matches {
	m := &Matches{regex: regex, image: img}
	// The step will refuse one that does not compile.
	if compiled, err := compile(regex); err == nil {
		m.topics = (&pattern{compiled: compiled}).resolve(img, nil)
	}
	return m
}

func (m *Matches) of(regex string) *Matches {
	if m == nil || m.regex != regex {
		return nil
	}
	return m
}

// NeedsMatches reports whether a heartbeat brings an expression that g, which may be nil,
// would have to try on every topic.
func (g *Group) NeedsMatches(req *kmsg.ConsumerGroupHeartbeatRequest) bool {
	regex := req.SubscribedTopicRegex
	return regex != nil && *regex != "" && req.MemberEpoch >= joinEpoch && (g == nil || g.patterns[*regex] == nil)
}

// UseMatches lets the group rely on m, which may be nil, until the next call.
func (g *Group) UseMatches(m *Matches) { g.prepared = m }

// resolve lists the topics that match. It tries only those that known, which may be nil, has not.
func (p *pattern) resolve(img *metadata.Image, known *Matches) (topics []string) {
	for topic := range img.Topics() {
		var matches bool
		if known != nil && known.image.Topic(topic.Name) != nil {
			_, matches = slices.BinarySearch(known.topics, topic.Name)
		} else {
			matches = p.matches(topic.Name)
		}
		if matches {
			topics = append(topics, topic.Name)
		}
	}
	return topics
}

// usePattern resolves an expression at its first use, which may be after it was replayed.
func (g *Group) usePattern(step *coordinator.Step, regex string, compiled *regexp.Regexp) *pattern {
	p, stored := g.patterns[regex]
	if !stored {
		p = &pattern{}
		g.patterns[regex] = p
	}
	if p.users++; p.users > 1 {
		return p
	}
	p.compiled = compiled
	p.seeAs(g.viewer)
	topics := p.visible(step, p.resolve(step.Image, g.prepared.of(regex)))
	g.watch(step.Image, topics...)
	if !stored || !slices.Equal(topics, p.topics) {
		p.topics, g.stale = topics, true
		g.writePattern(step, regex)
	}
	return p
}

func (g *Group) releasePattern(step *coordinator.Step, regex string) {
	p := g.patterns[regex]
	if p.users--; p.users == 0 {
		g.unwatch(p.topics...)
		delete(g.patterns, regex)
		step.Write(g.key(patternKey, regex), nil)
	}
}

// rematch tries an expression on only the topics that have changed.
func (g *Group) rematch(step *coordinator.Step, p *pattern, changed []string) {
	var came []string
	var went map[string]bool
	for _, name := range changed {
		_, had := slices.BinarySearch(p.topics, name)
		switch exists := step.Image.Topic(name) != nil; {
		case exists && !had && p.matches(name) && p.admit(step, name):
			came = append(came, name)
			g.watch(step.Image, name)
		case had && !exists:
			if went == nil {
				went = map[string]bool{}
			}
			went[name] = true
			g.unwatch(name)
		case !exists:
			delete(p.hidden, name)
		}
	}
	if len(came)+len(went) > 0 {
		p.topics = append(slices.DeleteFunc(p.topics, func(name string) bool { return went[name] }), came...)
		slices.Sort(p.topics)
		g.stale, p.unwritten = true, true
	}
}
