package consumers

import (
	"context"
	"encoding/binary"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// OffsetsTopic is where coordinators keep their groups.
const OffsetsTopic = "__consumer_offsets"

const pollInterval = 10 * time.Millisecond

// startPolling asks every broker in turn, so that it would catch one that answers while it is
// still loading the group or after it has lost it.
func (g *Group) startPolling() {
	for _, address := range g.cluster.Bootstrap() {
		broker := peer.Dialer{ClientID: "poller"}.Client(address)
		g.t.Cleanup(func() { broker.Close() })
		g.brokers = append(g.brokers, broker)
	}
	ctx, cancel := context.WithCancel(g.t.Context())
	var poller sync.WaitGroup
	poller.Go(func() {
		for pace := time.Tick(pollInterval); ctx.Err() == nil; <-pace {
			g.poll(ctx)
		}
	})
	g.stopPolling = func() {
		cancel()
		poller.Wait()
	}
	g.t.Cleanup(g.stopPolling)
}

// poll reports whether any broker gave the group's offsets.
func (g *Group) poll(ctx context.Context) (answered bool) {
	for _, broker := range g.brokers {
		g.mu.Lock()
		acknowledged := g.acknowledged
		g.mu.Unlock()
		if fetched, ok := fetchOffsets(ctx, broker); ok {
			g.mu.Lock()
			g.fetched, g.history.Polls = fetched, append(g.history.Polls, Poll{acknowledged, fetched})
			g.mu.Unlock()
			answered = true
		}
	}
	return answered
}

func fetchOffsets(ctx context.Context, broker *peer.Client) (offsets Offsets, ok bool) {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Groups = []kmsg.OffsetFetchRequestGroup{{Group: groupID, MemberEpoch: -1}}
	resp, err := broker.Do(ctx, req)
	if err != nil {
		return offsets, false
	}
	group := resp.(*kmsg.OffsetFetchResponse).Groups[0]
	for _, t := range group.Topics {
		for _, p := range t.Partitions {
			offsets[p.Partition] = max(0, p.Offset)
		}
	}
	return offsets, group.ErrorCode == 0
}

// storedCommits finds every commit that was ever stored, since the cleaner leaves the first segment alone until it is full.
func (g *Group) storedCommits() []Commit {
	g.t.Helper()
	records, err := workload.ReadToEnd(g.patience(), g.cluster.Client(kgo.ConsumeTopics(OffsetsTopic)), OffsetsTopic)
	g.must(err)
	var commits []Commit
	for _, r := range records {
		key, offset, err := DecodeCommit(r.Key, r.Value)
		g.must(err)
		if key.Group == groupID {
			commits = append(commits, Commit{key.Partition, max(0, offset)})
		}
	}
	return commits
}

// DecodeCommit reads a record of OffsetsTopic. A deleted offset is -1, and a record of any other type has the zero key.
func DecodeCommit(key, value []byte) (k kmsg.OffsetCommitKey, offset int64, err error) {
	const lastCommitType = 1
	if len(key) >= 2 && binary.BigEndian.Uint16(key) > lastCommitType {
		return k, 0, nil
	}
	if err := k.ReadFrom(key); err != nil || value == nil {
		return k, -1, err
	}
	var v kmsg.OffsetCommitValue
	err = v.ReadFrom(value)
	return k, v.Offset, err
}
