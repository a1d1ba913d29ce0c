package ctl

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/console"
)

func (c *consoleCluster) Layout(ctx context.Context) (console.Layout, error) {
	return using(ctx, &c.admins, func(ctx context.Context, a admin) (layout console.Layout, err error) {
		if err := c.learnBrokers(ctx, a); err != nil {
			return layout, err
		}
		if layout.Live, err = a.registeredBrokers(ctx); err != nil {
			return layout, err
		}
		topics, err := a.describeTopics(ctx)
		if err != nil {
			return layout, err
		}
		ends, answered := a.askLeaders(ctx, topics, latestTimestamp, c.conn.patience())
		for _, t := range topics {
			topic := console.Topic{Name: t.Name, ID: t.ID, Partitions: make([]console.Partition, len(t.Partitions))}
			for i, p := range t.Partitions {
				shown := console.Partition{Index: p.Partition, Leader: *cmp.Or(p.Leader, new(int32(console.NoLeader))), Replicas: p.Replicas, ISR: p.ISR}
				if end, known := ends[topicPartition{t.Name, p.Partition}]; known {
					shown.End, shown.ReadAt = end, answered[shown.Leader]
				}
				topic.Partitions[i] = shown
			}
			layout.Topics = append(layout.Topics, topic)
		}
		return layout, nil
	})
}

// learnBrokers notes those that clients are sent to. It also makes the client forget the others, which it would go on asking in their turn.
func (c *consoleCluster) learnBrokers(ctx context.Context, a admin) error {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{}
	resp, err := req.RequestWith(ctx, a.raw)
	if err != nil {
		return err
	}
	var addresses []string
	for _, b := range resp.Brokers {
		addresses = append(addresses, hostPort(b.Host, int(b.Port)))
	}
	c.learn(&c.brokers, addresses)
	return nil
}

// askLeaders is listOffsets that also says when each leader answered, which a rate needs if one of them is slow.
// It takes the leaders from topics, where the client would fetch the metadata of every partition again.
func (a admin) askLeaders(ctx context.Context, topics []*topicState, timestamp int64, patience time.Duration) (map[topicPartition]int64, map[int32]time.Time) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	offsets, answered := map[topicPartition]int64{}, map[int32]time.Time{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for leader, led := range byLeader(topics) {
		asking.Go(func() {
			resp, err := offsetsRequest(led, timestamp, readUncommitted).RequestWith(ctx, a.raw.Broker(int(leader)))
			if at := time.Now().Round(0); err == nil { // The monotonic clock stops while the machine sleeps.
				mu.Lock()
				defer mu.Unlock()
				answered[leader] = at
				noteOffsets(offsets, resp)
			}
		})
	}
	asking.Wait()
	return offsets, answered
}

func byLeader(topics []*topicState) map[int32][]*topicState {
	shares := map[int32][]*topicState{}
	for _, t := range topics {
		for _, p := range t.Partitions {
			if p.Leader == nil {
				continue
			}
			share := shares[*p.Leader]
			if len(share) == 0 || share[len(share)-1].Name != t.Name {
				share = append(share, &topicState{Name: t.Name, ID: t.ID})
				shares[*p.Leader] = share
			}
			last := share[len(share)-1]
			last.Partitions = append(last.Partitions, p)
		}
	}
	return shares
}

func (c *consoleCluster) Stored(ctx context.Context) (map[string]int64, error) {
	return using(ctx, &c.admins, func(ctx context.Context, a admin) (map[string]int64, error) {
		live, err := a.registeredBrokers(ctx)
		if err != nil {
			return nil, err
		}
		answers, sizes := a.surveyDisks(ctx, live, c.conn.patience()), map[string]int64{}
		for id, isLive := range live {
			if isLive && len(answers) == 0 { // The survey does not say why it is empty.
				_, err := a.logDirs(ctx, id)
				return nil, err
			}
		}
		for _, disks := range answers {
			for p, bytes := range disks.bytes {
				sizes[p.Topic] += bytes
			}
		}
		return sizes, nil
	})
}

func (c *consoleCluster) Settings(ctx context.Context, topic string) ([]console.Setting, error) {
	return using(ctx, &c.admins, func(ctx context.Context, a admin) (settings []console.Setting, err error) {
		described, err := a.describeConfig(ctx, resource{kmsg.ConfigResourceTypeTopic, topic})
		for _, s := range described {
			settings = append(settings, console.Setting{Name: s.Name, Value: s.Value, Source: s.Source, IsDefault: s.Source == defaultSource})
		}
		return settings, err
	})
}

func stateOf(t console.Topic, partitions ...console.Partition) []*topicState {
	state := &topicState{Name: t.Name, ID: t.ID}
	for _, p := range partitions {
		if p.Leader != console.NoLeader {
			state.Partitions = append(state.Partitions, partitionState{Partition: p.Index, Leader: &p.Leader})
		}
	}
	return []*topicState{state}
}

func (c *consoleCluster) Offsets(ctx context.Context, t console.Topic, timestamp int64) (map[int32]int64, error) {
	return using(ctx, &c.admins, func(ctx context.Context, a admin) (map[int32]int64, error) {
		found, _ := a.askLeaders(ctx, stateOf(t, t.Partitions...), timestamp, c.conn.patience())
		offsets := map[int32]int64{}
		for p, offset := range found {
			offsets[p.Partition] = offset
		}
		return offsets, nil
	})
}

var errLeaderSilent = errors.New("its leader did not answer")

func (c *consoleCluster) Fetch(ctx context.Context, t console.Topic, p console.Partition, offset int64, maxBytes int32) ([]byte, error) {
	a, err := c.admins.get(ctx) // One partition's failure is no reason for a new client.
	if err != nil {
		return nil, forConsole(err)
	}
	ctx, cancel := context.WithTimeout(ctx, c.conn.timeout)
	defer cancel()
	var batches []byte
	err = errLeaderSilent
	a.fetchAt(ctx, stateOf(t, p), map[topicPartition]int64{{t.Name, p.Index}: offset}, readUncommitted, maxBytes, c.conn.patience(),
		func(_ topicPartition, answer *kmsg.FetchResponseTopicPartition) {
			batches, err = answer.RecordBatches, kerr.ErrorForCode(answer.ErrorCode)
		})
	return batches, forConsole(err)
}

func (*consoleCluster) Moment(text string) (time.Time, error) {
	if age, err := parseAge(text); err == nil {
		return time.Now().Add(-age), nil
	}
	return parseDatetime(text)
}
