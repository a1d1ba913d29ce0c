package server

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/group"
	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// lagPatience is how long a scrape waits for other brokers: well within Prometheus's default timeout.
	lagPatience = 2 * time.Second
	// latestTime asks ListOffsets for the high watermark.
	latestTime = -1
)

// logEnds holds the high watermarks of partitions, by topic name and index.
type logEnds map[string]map[int32]int64

func (e logEnds) put(topic string, index int32, end int64) {
	if e[topic] == nil {
		e[topic] = map[int32]int64{}
	}
	e[topic][index] = end
}

// collectGroupLag reports on the groups that this broker coordinates. Only it knows their
// commits, and only leaders know where logs end, so a scrape asks each leader once.
func (b *Broker) collectGroupLag(s *metrics.Scrape) {
	positions, err := b.groups.Positions()
	if err != nil {
		s.Omit(metrics.GroupLag)
	}
	ends := b.findLogEnds(s.Context(), positions)
	type lagging struct {
		group, topic string
		records      int64
	}
	var lags []lagging
	for _, p := range positions {
		if records, known := lagOf(p, ends[p.Topic.Name]); known {
			lags = append(lags, lagging{p.Group, p.Topic.Name, records})
		} else {
			s.Omit(metrics.GroupLag)
		}
	}
	// The worst go first, in case there are more than a scrape holds.
	slices.SortFunc(lags, func(a, b lagging) int { return cmp.Compare(b.records, a.records) })
	for _, lag := range lags {
		s.Add(metrics.GroupLag, float64(lag.records), lag.group, lag.topic)
	}
}

// lagOf gives no sum that lacks a partition, as that would pass for progress.
func lagOf(p group.Position, ends map[int32]int64) (records int64, known bool) {
	for _, commit := range p.Commits {
		end, ok := ends[commit.Partition]
		if !ok {
			return 0, false
		}
		records += max(end-commit.Offset, 0)
	}
	return records, true
}

func (b *Broker) findLogEnds(ctx context.Context, positions []group.Position) logEnds {
	ctx, cancel := context.WithTimeout(ctx, lagPatience)
	defer cancel()
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
	)
	ends := logEnds{}
	for leader, wanted := range byLeader(positions) {
		asking.Go(func() {
			resp := b.askForLogEnds(ctx, leader, wanted)
			mu.Lock()
			defer mu.Unlock()
			for _, topic := range resp {
				for _, p := range topic.Partitions {
					if p.ErrorCode == 0 {
						ends.put(topic.Topic, p.Partition, p.Offset)
					}
				}
			}
		})
	}
	asking.Wait()
	return ends
}

func byLeader(positions []group.Position) map[metadata.BrokerID]logEnds {
	wanted := map[metadata.BrokerID]logEnds{}
	for _, p := range positions {
		for _, commit := range p.Commits {
			state := p.Topic.Partition(commit.Partition)
			if state == nil {
				continue
			}
			if wanted[state.Leader] == nil {
				wanted[state.Leader] = logEnds{}
			}
			wanted[state.Leader].put(p.Topic.Name, commit.Partition, 0)
		}
	}
	return wanted
}

// askForLogEnds returns nothing if the leader does not answer.
func (b *Broker) askForLogEnds(ctx context.Context, leader metadata.BrokerID, wanted logEnds) []kmsg.ListOffsetsResponseTopic {
	at, live := liveEndpoint(b.image.Load().Broker(leader), b.config.InterBrokerListener)
	if !live {
		return nil
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.ReplicaID = int32(metadata.NoBroker) // A replica would be told the log's end, not the high watermark.
	wire.OfNode.Put(&req.UnknownTags)
	for name, partitions := range wanted {
		topic := kmsg.ListOffsetsRequestTopic{Topic: name}
		for index := range partitions {
			asked := kmsg.NewListOffsetsRequestTopicPartition()
			asked.Partition, asked.Timestamp = index, latestTime
			topic.Partitions = append(topic.Partitions, asked)
		}
		req.Topics = append(req.Topics, topic)
	}
	client := b.dialer.Client(at.Address())
	defer client.Close()
	resp, err := client.Do(ctx, req)
	if err != nil {
		b.log.Debug("cannot ask a leader where its logs end", "broker", leader, "error", err)
		return nil
	}
	return resp.(*kmsg.ListOffsetsResponse).Topics
}
