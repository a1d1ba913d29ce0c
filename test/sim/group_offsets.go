//go:build sim

package sim

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/group"
	"github.com/kontiki-log/kontiki/metadata"
)

// A tenure is a process's hold on a partition, from the committed offset that it found there.
type tenure struct {
	group   *consumerGroup
	process string
	index   int32
	// found is the commit that was fetched, or nil for none.
	found    *entry
	position int64
	// evicted says that a member of the consumer protocol, which keeps its ID, has had to join again.
	evicted bool
	static  bool
	// returns is how often its member had come back when it began.
	returns int
}

// upTo counts the commits up to the last time that e took effect, if it has.
func upTo(history []*entry, e *entry) int {
	for len(history) > 0 && history[len(history)-1] != e {
		history = history[:len(history)-1]
	}
	return len(history)
}

// takeEffect checks an offset that has become its group's committed one.
func (b *book) takeEffect(e *entry) {
	t := e.tenure
	history := t.group.commits[t.index]
	if e.excused = b.returns.excuses(e); e.excused {
		b.w.count("commit in an epoch given twice")
	}
	for _, other := range history[upTo(history, t.found):] {
		if other.tenure.process != t.process && !e.excused && !other.excused {
			b.w.fail("R41: %s and %s both own partition %d in %s: the first committed entry %d after the second had begun, and then the second entry %d",
				other.tenure.process, t.process, t.index, t.group.name, other.number, e.number)
		}
	}
	// A repeated plain commit may rewind its own sender. Transactions work exactly once.
	if e.txn != nil && e.position != int64(len(history))+1 {
		b.w.fail("R37: %v moved partition %d in %s from offset %d to %d", e.txn, t.index, t.group.name, len(history), e.position)
	}
	if len(history) > 0 && history[len(history)-1].tenure.process != t.process {
		b.w.count("partition changed hands")
	}
	t.group.commits[t.index] = append(history, e)
}

// fetchOffset returns a tenure that begins at the committed offset, or nil if there was no answer.
func (x *coordinated) fetchOffset(c *client, index int32, stable bool) *tenure {
	g, home := x.group, x.home(group.Topic, x.group.name)
	x.book.catchUp()
	floor, acknowledged := len(g.commits[index]), g.acknowledged[index]
	coordinator := x.w.reigning(home)
	req := &kmsg.OffsetFetchRequest{Version: 9, RequireStable: stable, Groups: []kmsg.OffsetFetchRequestGroup{{
		Group: g.name, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: txnTopic, Partitions: []int32{index}}},
	}}}
	resp, ok := c.ask(coordinator, req).(*kmsg.OffsetFetchResponse)
	if !ok || resp.Groups[0].ErrorCode != 0 {
		return nil
	}
	result := resp.Groups[0].Topics[0].Partitions[0]
	if result.ErrorCode != 0 {
		x.expect(req, kerr.ErrorForCode(result.ErrorCode), kerr.UnstableOffsetCommit)
		x.w.count("offset unstable")
		return nil
	}
	t := &tenure{group: g, index: index}
	if result.Offset >= 0 {
		t.found, t.position = x.book.labelled(*result.Metadata), result.Offset
	}
	if acknowledged != nil && acknowledged.txn != nil && !stable {
		acknowledged = nil
	}
	horizon := x.w.horizon(home)
	x.book.claim(func() string {
		if wrong := t.checkFound(result.Offset, floor, acknowledged, horizon); wrong != "" {
			return fmt.Sprintf("%s gave offset %d for partition %d, %s", g.name, result.Offset, index, wrong)
		}
		return ""
	})
	return t
}

// checkFound is given what came before the fetch: floor commits in effect, and an entry that was acknowledged.
func (t *tenure) checkFound(position int64, floor int, acknowledged *entry, horizon int64) string {
	history := t.group.commits[t.index]
	found := upTo(history, t.found)
	switch e := t.found; {
	case e != nil && (found == 0 || max(e.offset, e.markedAt) >= horizon || e.position != position):
		return "which had not committed (R38)"
	case acknowledged != nil && acknowledged.markedAt >= horizon:
		return "as stable while another was pending (R37)"
	case found < floor || found <= slices.Index(history, acknowledged):
		return "after a later one had committed (R39)"
	}
	return ""
}

// reigning returns a partition's leader if that knows of its epoch. A deposed coordinator may give an old offset.
func (w *world) reigning(p place) metadata.BrokerID {
	id := w.idOf(p)
	state := w.image.Partition(id)
	if state.Leader != metadata.NoBroker && w.registered(w.brokers[state.Leader-1]) {
		if known := w.brokers[state.Leader-1].life.server.Image().Partition(id); known != nil && known.LeaderEpoch == state.LeaderEpoch {
			return state.Leader
		}
	}
	return metadata.NoBroker
}

// runWatcher reads a group as a tool does.
func (x *coordinated) runWatcher(c *client) {
	for x.running > 0 && c.sleep(x.w.upTo(4*x.pace)) {
		if x.w.chance(70) {
			x.fetchOffset(c, x.anyPlace().index, x.w.chance(50))
		} else {
			x.describe(c, x.group)
		}
	}
}

func (x *coordinated) describe(c *client, g *consumerGroup) {
	home := x.home(group.Topic, g.name)
	resp, ok := c.ask(c.leaderOf(home.topic, home.index), &kmsg.ConsumerGroupDescribeRequest{Groups: []string{g.name}}).(*kmsg.ConsumerGroupDescribeResponse)
	if !ok {
		return
	}
	owners := map[int32]string{}
	for _, m := range resp.Groups[0].Members {
		for _, topic := range m.Assignment.TopicPartitions {
			for _, index := range topic.Partitions {
				if owners[index] != "" {
					x.w.fail("R41: %s has assigned partition %d to %s and to %s", g.name, index, owners[index], m.MemberID)
				}
				owners[index] = m.MemberID
			}
		}
	}
}
