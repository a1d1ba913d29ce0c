package tier

import (
	"path"
	"strings"

	"github.com/kontiki-log/kontiki/metadata"
)

// sweepDeletedTopics empties the folders of deleted topics, which have no leader left to do it. It looks
// again at each tick, for uploads that ended after the deletion and in case another broker has stopped sweeping.
func (s *Service) sweepDeletedTopics() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.sweepDue:
		}
		if img := s.image.Load(); sweeper(img) == s.self {
			if err := s.sweep(img); err != nil && s.ctx.Err() == nil {
				s.deleteErrors.Add(1)
				s.workWarnings.Do(func() { s.log.Warn("cannot remove the objects of deleted topics; will try again", "error", err) })
			}
		}
	}
}

func sweeper(img *metadata.Image) metadata.BrokerID {
	for b := range img.Brokers() {
		if b.Active() {
			return b.ID
		}
	}
	return metadata.NoBroker
}

// sweep spares a topic that the image merely lacks. It may be new, or the last copy of one that the metadata has lost.
func (s *Service) sweep(img *metadata.Image) error {
	names, err := s.store.list(s.ctx, s.clusterFolder(), img.PartitionCount())
	if err != nil {
		return err
	}
	for _, name := range names {
		base, isFolder := path.Base(name), strings.HasSuffix(name, "/")
		switch topic, notTopic := metadata.ParseUUID(base); {
		case !isFolder && strings.HasPrefix(base, probePrefix):
			err = s.store.remove(s.ctx, []string{name})
		case isFolder && notTopic == nil && img.TopicByID(topic) == nil && img.WasDeleted(topic):
			err = s.empty(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) empty(folder string) error {
	names, err := s.store.list(s.ctx, folder, manyNames)
	if err != nil {
		return err
	}
	var objects []string
	for _, name := range names {
		if !strings.HasSuffix(name, "/") {
			objects = append(objects, name)
		} else if err := s.empty(name); err != nil {
			return err
		}
	}
	return s.store.remove(s.ctx, objects)
}
