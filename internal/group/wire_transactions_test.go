package group_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/kontiki-log/kontiki/internal/group"
)

// A producer speaks the older protocol of transactions, through a client that finds the coordinators.
type producer struct {
	cluster
	via   kmsg.Requestor
	id    int64
	epoch int16
}

func (c cluster) producer() *producer {
	c.t.Helper()
	p := &producer{cluster: c, via: c.olderClient()}
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = new("x"), 600_000
	p.persist(func() (int16, error) {
		resp, err := req.RequestWith(c.ctx, p.via)
		if err != nil {
			return 0, err
		}
		p.id, p.epoch = resp.ProducerID, resp.ProducerEpoch
		return resp.ErrorCode, nil
	})
	return p
}

func (c cluster) olderClient() *kgo.Client {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	return c.client(kgo.MaxVersions(versions))
}

// persist sends a request until it succeeds, as a producer does while coordinators move or markers are written.
func (p *producer) persist(send func() (int16, error)) {
	p.t.Helper()
	for {
		code, err := send()
		if err == nil && code == 0 {
			return
		}
		select {
		case <-p.ctx.Done():
			p.t.Fatalf("the reply is still %v, %v", kerr.ErrorForCode(code), err)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func (p *producer) addOffsets() {
	p.t.Helper()
	p.persist(func() (int16, error) {
		resp, err := (&kmsg.AddOffsetsToTxnRequest{TransactionalID: "x", ProducerID: p.id, ProducerEpoch: p.epoch, Group: "g"}).RequestWith(p.ctx, p.via)
		if err != nil {
			return 0, err
		}
		return resp.ErrorCode, nil
	})
}

func (p *producer) end(commit bool) {
	p.t.Helper()
	p.persist(func() (int16, error) {
		resp, err := (&kmsg.EndTxnRequest{TransactionalID: "x", ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit}).RequestWith(p.ctx, p.via)
		if err != nil {
			return 0, err
		}
		return resp.ErrorCode, nil
	})
}

// commit returns the first answer that a client would not meet by trying again.
func (p *producer) commit(to conn, version int16, offset int64) int16 {
	p.t.Helper()
	topic := until(to, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}}},
		func(r *kmsg.MetadataResponse) bool { return r.Topics[0].ErrorCode == 0 }).Topics[0]
	req := &kmsg.TxnOffsetCommitRequest{
		Version: version, TransactionalID: "x", ProducerID: p.id, ProducerEpoch: p.epoch, Group: "g", Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "t", TopicID: topic.TopicID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
	}
	return until(to, req, func(r *kmsg.TxnOffsetCommitResponse) bool {
		code := r.Topics[0].Partitions[0].ErrorCode
		return code != kerr.ConcurrentTransactions.Code && !kerr.IsRetriable(kerr.ErrorForCode(code))
	}).Topics[0].Partitions[0].ErrorCode
}

func stableFetchRequest() *kmsg.OffsetFetchRequest {
	req := fetchRequest()
	req.RequireStable = true
	return req
}

func (c conn) wantUnstable() {
	c.t.Helper()
	resp := until(c, stableFetchRequest(), func(r *kmsg.OffsetFetchResponse) bool { return r.ErrorCode == 0 })
	c.want("a stable fetch", resp.Topics[0].Partitions[0].ErrorCode, kerr.UnstableOffsetCommit)
}

func (c conn) wantStable(want int64) {
	c.t.Helper()
	resp := until(c, stableFetchRequest(), func(r *kmsg.OffsetFetchResponse) bool {
		return r.ErrorCode == 0 && r.Topics[0].Partitions[0].ErrorCode != kerr.UnstableOffsetCommit.Code
	})
	if got := resp.Topics[0].Partitions[0]; got.ErrorCode != 0 || got.Offset != want {
		c.t.Fatalf("the stable offset is %+v, want %d", got, want)
	}
}

func TestR33R37EveryVersionCommitsOnlyInsideATransaction(t *testing.T) {
	c := start(t, 1, "transaction.state.log.num.partitions", "1")
	to, p := c.coordinator(1, 0), c.producer()
	c.want("a commit before its transaction", p.commit(to, 3, 99), kerr.InvalidTxnState)
	c.want("the same in version 4", p.commit(to, 4, 99), kerr.TransactionAbortable)
	last := int64(-1)
	for version := range int16(7) {
		if version < 5 {
			p.addOffsets()
		}
		c.want(fmt.Sprint("version ", version), p.commit(to, version, int64(version)), nil)
		to.wantUnstable()
		to.wantOffset(last)
		p.end(true)
		last = int64(version)
		to.wantStable(last)
	}
	c.want("a commit after its transaction", p.commit(to, 3, 99), kerr.InvalidTxnState)

	p.addOffsets()
	c.want("a commit to be aborted", p.commit(to, 4, 99), nil)
	c.producer()
	to.wantStable(last)
	c.want("the fenced producer", p.commit(to, 4, 99), kerr.InvalidProducerEpoch)

	// A reader of the topic sees only what was committed.
	c.want("a plain commit", to.commit(outsider, 7), nil)
	reader := c.client(kgo.ConsumeTopics(group.Topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	var read []int64
	for !slices.Contains(read, 7) && c.ctx.Err() == nil {
		reader.PollFetches(c.ctx).EachRecord(func(r *kgo.Record) {
			var value kmsg.OffsetCommitValue
			c.must(value.ReadFrom(r.Value))
			read = append(read, value.Offset)
		})
	}
	if !slices.Equal(read, []int64{0, 1, 2, 3, 4, 5, 6, 7}) {
		t.Errorf("the topic holds the offsets %v", read)
	}
}

func TestR37R39PendingOffsetsSurviveTheirCoordinator(t *testing.T) {
	c := start(t, 3, "auto.leader.rebalance.enable", "false", "transaction.state.log.num.partitions", "1")
	old, p := c.coordinator(1, 0), c.producer()
	for offset, commit := range []bool{true, false} {
		p.addOffsets()
		c.want("commit", p.commit(old, 4, int64(offset)), nil)
		p.end(commit)
	}
	p.addOffsets()
	c.want("commit", p.commit(old, 4, 2), nil)

	c.StopNode(old.node)
	next := c.coordinator(old.node%3+1, old.node)
	next.wantUnstable()
	next.wantOffset(0)
	p.end(true)
	next.wantStable(2)
}
