package group

import (
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/metadata"
)

// Position is what one group has committed in one topic.
type Position struct {
	Group   string
	Topic   *metadata.Topic
	Commits []Commit
}

// Commit is the next offset that a group will read from a partition.
type Commit struct {
	Partition int32
	Offset    int64
}

// Positions copies the commits of the groups that this broker coordinates. While
// groups are being loaded, it returns only some and an error.
func (s *Service) Positions() (positions []Position, err error) {
	err = s.runtime.DoAll(func(m *machine, step *coordinator.Step) {
		for _, g := range m.groups {
			for name, partitions := range g.offsets {
				p := Position{Group: g.id, Topic: step.Image.Topic(name)}
				for index, c := range partitions {
					if c.isOf(p.Topic) && c.offset >= 0 {
						p.Commits = append(p.Commits, Commit{index, c.offset})
					}
				}
				if len(p.Commits) > 0 {
					positions = append(positions, p)
				}
			}
		}
	})
	return positions, err
}
