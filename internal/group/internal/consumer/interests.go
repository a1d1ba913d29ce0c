package consumer

import (
	"bytes"
	"encoding/binary"
	"hash/fnv"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/assign"
	"github.com/kontiki-log/kontiki/metadata"
)

// An interest is what a member asks to read.
type interest struct {
	names []string // sorted, without repeats
	regex string   // empty for none
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (i interest) equal(other interest) bool {
	// A heartbeat that names no topics has the member's own list, which need not be read.
	same := len(i.names) == len(other.names) && len(i.names) > 0 && &i.names[0] == &other.names[0]
	return i.regex == other.regex && (same || slices.Equal(i.names, other.names))
}

func (i interest) key() string {
	return string(appendStrings(kbin.AppendCompactString(nil, i.regex), i.names))
}

// A subscription is an interest, shared by all the members that have it.
type subscription struct {
	interest
	pattern *pattern // nil without a regex
	users   int
}

func (s *subscription) matched() []string {
	if s.pattern == nil {
		return nil
	}
	return s.pattern.topics
}

func (s *subscription) covers(img *metadata.Image, id metadata.PartitionID) bool {
	topic := img.TopicByID(id.Topic)
	if topic == nil {
		return false
	}
	_, named := slices.BinarySearch(s.names, topic.Name)
	_, matched := slices.BinarySearch(s.matched(), topic.Name)
	return named || matched
}

func (s *subscription) allNames() []string { return sortedSet(slices.Concat(s.names, s.matched())) }

func (s *subscription) indexes(topicIndex map[string]int) []int {
	var indexes []int
	for _, name := range slices.Concat(s.names, s.matched()) {
		if i, exists := topicIndex[name]; exists {
			indexes = append(indexes, i)
		}
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// A watchedTopic is a name that somebody reads. It has no partitions while there is no such topic.
type watchedTopic struct {
	assign.Topic
	name  string
	users int // subscriptions and patterns
}

func (t *watchedTopic) hash() int64 {
	if t.Partitions == 0 {
		return 0
	}
	h := fnv.New64a()
	h.Write(append(binary.BigEndian.AppendUint32(nil, uint32(t.Partitions)), t.ID[:]...))
	return int64(h.Sum64())
}

// Interests are what a group's members read between them.
type interests struct {
	subscriptions map[string]*subscription // by interest.key
	patterns      map[string]*pattern
	topics        map[string]*watchedTopic
	// topicsHash is the sum of the topics' hashes. By it a new coordinator sees that they have changed.
	topicsHash int64
}

func newInterests() interests {
	return interests{subscriptions: map[string]*subscription{}, patterns: map[string]*pattern{}, topics: map[string]*watchedTopic{}}
}

func (in *interests) watch(img *metadata.Image, names ...string) {
	for _, name := range names {
		t := in.topics[name]
		if t == nil {
			t = &watchedTopic{name: name}
			in.topics[name] = t
			in.refresh(img, t)
		}
		t.users++
	}
}

func (in *interests) unwatch(names ...string) {
	for _, name := range names {
		t := in.topics[name]
		if t.users--; t.users == 0 {
			in.topicsHash -= t.hash()
			delete(in.topics, name)
		}
	}
}

func (in *interests) refresh(img *metadata.Image, t *watchedTopic) {
	in.topicsHash -= t.hash()
	t.Topic = shape(img.Topic(t.name))
	in.topicsHash += t.hash()
}

// shape is as much of a topic, which may be nil, as an assignment depends on.
func shape(topic *metadata.Topic) assign.Topic {
	if topic == nil {
		return assign.Topic{}
	}
	return assign.Topic{ID: topic.ID, Partitions: topic.PartitionCount()}
}

func (in *interests) existingTopics() []*watchedTopic {
	topics := slices.DeleteFunc(slices.Collect(maps.Values(in.topics)), func(t *watchedTopic) bool { return t.Partitions == 0 })
	slices.SortFunc(topics, func(a, b *watchedTopic) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	return topics
}

// subscribe needs compiled only if the group does not have the regex yet.
func (g *Group) subscribe(step *coordinator.Step, i interest, compiled *regexp.Regexp) *subscription {
	key := i.key()
	s := g.subscriptions[key]
	if s == nil {
		s = &subscription{interest: i}
		g.subscriptions[key] = s
		g.watch(step.Image, i.names...)
		if i.regex != "" {
			s.pattern = g.usePattern(step, i.regex, compiled)
		}
	}
	s.users++
	return s
}

func (g *Group) unsubscribe(step *coordinator.Step, s *subscription) {
	if s.users--; s.users > 0 {
		return
	}
	delete(g.subscriptions, s.key())
	g.unwatch(s.names...)
	if s.pattern != nil {
		g.releasePattern(step, s.regex)
	}
}

// ChangedTopics names the topics that were created, deleted or given partitions between
// two images. Found once, they serve every group's TopicsChanged.
func ChangedTopics(before, after *metadata.Image, d metadata.Delta) []string {
	var names []string
	compare := func(name string) {
		if shape(before.Topic(name)) != shape(after.Topic(name)) {
			names = append(names, name)
		}
	}
	if d.Reset {
		for _, img := range []*metadata.Image{before, after} {
			for topic := range img.Topics() {
				compare(topic.Name)
			}
		}
	}
	for _, topic := range d.DeletedTopics {
		compare(topic.Name)
	}
	for i, id := range d.Partitions {
		if i == 0 || id.Topic != d.Partitions[i-1].Topic {
			compare(after.TopicByID(id.Topic).Name)
		}
	}
	return sortedSet(names)
}

// TopicsChanged starts a new epoch if the group reads any of the topics, or now should.
func (g *Group) TopicsChanged(step *coordinator.Step, names []string) {
	for _, name := range names {
		if t := g.topics[name]; t != nil {
			g.refresh(step.Image, t)
		}
	}
	for _, p := range g.patterns {
		g.rematch(step, p, names)
	}
	g.advance(step)
}
