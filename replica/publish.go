package replica

import (
	"maps"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/tier"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica/internal/isr"
)

// Publish brings the local replicas in line with img. It is the one way in which
// a partition learns of its role.
func (m *Manager) Publish(img *metadata.Image, d metadata.Delta) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tally.publish(m.self, m.image.Swap(img), img, d)
	pass := m.newPass(img)
	moves := moveRate(img, m.self)
	m.leaderThrottle.setRate(pass.now, min(moves, config.LeaderThrottledRate.Get(pass.defaults)))
	m.followerThrottle.setRate(pass.now, min(moves, config.FollowerThrottledRate.Get(pass.defaults)))
	for _, f := range m.fetchers {
		f.sourceIs(img.Broker(f.id.source))
	}
	if d.Reset {
		pass.everything()
	} else {
		pass.changes(d)
	}
	m.published = true
	m.leaderless.Raise()
	m.repairs.news.Raise()
	if len(*m.offlineDirs.Load()) > 0 {
		m.offlineNews.Raise()
	}
}

func (m *Manager) retryUnopened() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.unopened) == 0 || m.ctx.Err() != nil {
		return
	}
	pass := m.newPass(m.image.Load())
	for _, id := range slices.Collect(maps.Keys(m.unopened)) {
		pass.partition(id)
	}
	pass.hostOpened()
}

// A pass applies one image, with Manager.mu held.
type pass struct {
	*Manager
	img       *metadata.Image
	now       time.Time
	defaults  *config.Config
	settings  map[metadata.UUID]*config.Topic
	throttled map[string]config.ReplicaSet           // by the setting's text
	found     map[metadata.PartitionID]*logstore.Log // on disk, and not yet hosted
	opened    []*partition                           // waiting for hostOpened
}

func (m *Manager) newPass(img *metadata.Image) *pass {
	return &pass{
		Manager:   m,
		img:       img,
		now:       time.Now(),
		defaults:  m.config.WithDynamic(img.ClusterConfig(), img.BrokerConfig(m.self)),
		settings:  map[metadata.UUID]*config.Topic{},
		throttled: map[string]config.ReplicaSet{},
	}
}

// everything is for an image that comes without a delta, such as the first.
func (s *pass) everything() {
	s.found = map[metadata.PartitionID]*logstore.Log{}
	for _, log := range s.store.Logs() {
		id := log.ID().Partition
		if s.assigned(s.img.Partition(id)) {
			s.found[id] = log
			continue
		}
		if p := s.hostedAs(id); p != nil {
			s.withdraw(p)
		}
		s.discard(log, movedAway(s.img, log) || s.img.WasDeleted(id.Topic))
	}
	for id := range s.offline.Range {
		if !s.assigned(s.img.Partition(id.(metadata.PartitionID))) {
			s.offline.Delete(id)
		}
	}
	for topic := range s.img.Topics() {
		s.topic(topic)
	}
	s.hostOpened()
}

func (s *pass) changes(d metadata.Delta) {
	// Deletions come first: a new topic may want the same folder name.
	for _, topic := range d.DeletedTopics {
		s.topic(topic)
	}
	for _, id := range d.Partitions {
		s.partition(id)
	}
	s.hostOpened()
	for _, id := range d.TopicConfigs {
		if topic := s.img.TopicByID(id); topic != nil {
			s.topic(topic)
		}
	}
	s.hostOpened()
	switch {
	case d.NodeConfigs:
		for p := range s.hosted {
			s.partition(p.log.ID().Partition)
		}
	case len(d.Brokers) > 0: // Only a leader cares for the state of other brokers.
		for id := range s.led {
			s.partition(id)
		}
	}
}

func (s *pass) topic(topic *metadata.Topic) {
	for index := range topic.PartitionCount() {
		s.partition(metadata.PartitionID{Topic: topic.ID, Index: index})
	}
}

func (s *pass) assigned(state *metadata.Partition) bool {
	return state != nil && slices.Contains(state.Replicas, s.self)
}

// partition brings one replica in line with the image: it removes, updates or opens it.
func (s *pass) partition(id metadata.PartitionID) {
	state, p := s.img.Partition(id), s.hostedAs(id)
	if !s.assigned(state) {
		delete(s.unopened, id)
		s.offline.Delete(id)
		if p != nil {
			s.withdraw(p)
			s.discard(p.log, true)
		}
		return
	}
	if p != nil {
		delete(s.unopened, id)
		s.apply(p, state)
		return
	}
	topic := s.img.TopicByID(id.Topic)
	if p = s.open(logstore.ID{Name: topic.Name, Partition: id}, state, keepingMarkers(s.settingsOf(topic), state)); p != nil {
		s.opened = append(s.opened, p)
	}
}

// hostOpened gives new replicas their roles together. Making a log is slow, so one at a
// time each would end a long poll, only to ask for what its leader has yet to make.
func (s *pass) hostOpened() {
	s.now = time.Now() // No follower could fetch while the logs were made, so that time is not lag.
	for _, p := range s.opened {
		id := p.log.ID().Partition
		s.apply(p, s.img.Partition(id))
		s.partitions.Store(id, p)
		s.DamageFound(p.log)
	}
	s.opened = nil
}

// apply gives a replica its throttles, its settings and its role, under one hold of its lock.
func (s *pass) apply(p *partition, state *metadata.Partition) {
	id := p.log.ID().Partition
	topic := s.img.TopicByID(id.Topic)
	settings := keepingMarkers(s.settingsOf(topic), state)
	tiering := tier.StateOf(s.img, p.log.ID(), settings, p.tiering.Load())
	throttles := throttling{
		asLeader:   s.isListed(topic, config.LeaderThrottledReplicas, id.Index),
		asFollower: s.isListed(topic, config.FollowerThrottledReplicas, id.Index) && !slices.Contains(state.ISR, s.self),
	}
	if state.Throttle > 0 {
		throttles.move = state
		throttles.asFollower = throttles.asFollower || slices.Contains(state.Adding, s.self) && !slices.Contains(state.ISR, s.self)
	}
	p.locked(func(w *wakeups) {
		p.setThrottling(w, throttles)
		p.configure(w, settings, tiering)
		p.takeRole(w, s.now, isr.Assignment{Partition: state, MinISR: s.img.MinISR(topic, state), Broker: s.img.Broker})
	})
	if state.Leader == s.self {
		s.led[id] = p
	} else {
		delete(s.led, id)
	}
}

func (s *pass) settingsOf(topic *metadata.Topic) *config.Topic {
	settings, ok := s.settings[topic.ID]
	if !ok {
		settings = new(s.defaults.Topic(topic.Config))
		settings.Held = topic.Unconfirmed
		s.settings[topic.ID] = settings
	}
	return settings
}

// keepingMarkers has compaction keep markers while a replica is out of sync. That one may hold a transaction's
// records, and without their marker would leave it open for ever, or end it as the producer's next one ended.
func keepingMarkers(settings *config.Topic, state *metadata.Partition) *config.Topic {
	if !settings.Compact || len(state.ISR) == len(state.Replicas) {
		return settings
	}
	own := *settings
	own.KeepMarkers = true
	return &own
}

// isListed reports whether a topic's list of throttled replicas names this broker's.
func (s *pass) isListed(topic *metadata.Topic, setting string, index int32) bool {
	text := topic.Config[setting]
	if text == "" {
		return false
	}
	set, ok := s.throttled[text]
	if !ok {
		set = config.ParseReplicaSet(text)
		s.throttled[text] = set
	}
	return set.Has(config.Replica{Partition: index, Broker: int32(s.self)})
}

// withdraw takes a partition out of service, with Manager.mu held.
func (m *Manager) withdraw(p *partition) {
	m.partitions.Delete(p.log.ID().Partition)
	delete(m.led, p.log.ID().Partition)
	p.locked(func(w *wakeups) {
		p.withdrawn = true
		p.resign(w)
	})
}
