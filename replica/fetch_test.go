package replica

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/metadata"
)

// inSoloWorld has three partitions that broker 1 commits by itself.
func inSoloWorld(t *testing.T, f func(*testing.T, *world, *testBroker)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 3, map[string]string{"min.insync.replicas": "1"})
		for index, state := range w.img.TopicByID(w.topic).Partitions() {
			w.commit(metadata.SetPartition{Topic: w.topic, Index: index, State: metadata.Partition{
				Replicas: state.Replicas, ISR: []metadata.BrokerID{1}, Leader: 1, Epoch: 1,
			}})
		}
		f(t, w, w.brokers[1])
	})
}

func (b *testBroker) put(index int32, value string) {
	b.send(TopicPartition{Topic: "orders", Index: index}, true, batch.BuildOptions{}, value)
}

// summary is "partition:values" for each partition of a reply, or its error.
func summary(t *testing.T, replies chan *kmsg.FetchResponse) string {
	t.Helper()
	if len(replies) == 0 {
		return "waiting"
	}
	resp := <-replies
	if resp.ErrorCode != 0 {
		return codeName(resp.ErrorCode)
	}
	var parts []string
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			got := values(t, p.RecordBatches)
			if p.ErrorCode != 0 {
				got = codeName(p.ErrorCode)
			}
			parts = append(parts, fmt.Sprintf("%d:%s", p.Partition, got))
		}
	}
	return strings.Join(parts, " ")
}

func waiting(req *kmsg.FetchRequest) *kmsg.FetchRequest {
	req.MaxWaitMillis = 60_000
	return req
}

func inSession(req *kmsg.FetchRequest, id, epoch int32) *kmsg.FetchRequest {
	req.SessionID, req.SessionEpoch = id, epoch
	return req
}

func TestLongPoll(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		start := time.Now()
		<-b.poll(waiting(w.consumerFetch(0)))
		expect(t, "idle wait", time.Since(start), time.Minute)

		req := waiting(w.consumerFetch(0, 0))
		req.MinBytes = 100
		replies := b.poll(req)
		b.put(1, "a")
		expect(t, "below min.bytes", summary(t, replies), "waiting")
		b.put(0, "b")
		expect(t, "at min.bytes", summary(t, replies), "0:b 1:a")

		replies = b.poll(waiting(w.consumerFetch(1)))
		w.commit(metadata.DeleteTopic{ID: w.topic})
		expect(t, "after deletion", summary(t, replies), "0:UNKNOWN_TOPIC_ID")
	})
}

func TestPollDoesNotWaitAtTheEndOfASegment(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		w.commit(metadata.SetTopicConfig{Topic: w.topic, Name: "segment.ms", Value: new("1000")})
		b.put(0, "a")
		time.Sleep(time.Minute)
		b.put(0, "b")
		for offset, want := range []string{"0:a", "waiting"} {
			req := waiting(w.consumerFetch(int64(offset)))
			req.MinBytes = 1000
			expect(t, "below min.bytes", summary(t, b.poll(req)), want)
		}
	})
}

func TestLongPollEndsWithItsReader(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		ctx, hangUp := context.WithCancel(t.Context())
		b.Fetch(waiting(w.consumerFetch(0)), reader{ctx, make(chan *kmsg.FetchResponse, 1)})
		expect(t, "watchers", len(b.partition().watchers), 1)
		hangUp()
		time.Sleep(readerCheckInterval)
		synctest.Wait()
		expect(t, "watchers", len(b.partition().watchers), 0)
	})
}

func TestSessionTellsOnlyWhatChanged(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		id := (<-b.poll(inSession(w.consumerFetch(0, 0, 0), 0, openSession))).SessionID
		replies := b.poll(waiting(inSession(w.consumerFetch(), id, 1)))
		b.put(0, "a")
		expect(t, "after a write", summary(t, replies), "0:a")
		expect(t, "without moving on", summary(t, b.poll(inSession(w.consumerFetch(), id, 2))), "0:a")
		expect(t, "after moving on", summary(t, b.poll(inSession(w.consumerFetch(1), id, 3))), "")
		expect(t, "partitions left to look at", len(b.sessions.find(id).candidates), 0)

		req := waiting(inSession(w.consumerFetch(), id, 4))
		req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{TopicID: w.topic, Partitions: []int32{1}}}
		replies = b.poll(req)
		b.put(1, "b")
		expect(t, "after a write to a forgotten partition", summary(t, replies), "waiting")
		expect(t, "wrong epoch", summary(t, b.poll(inSession(w.consumerFetch(), id, 9))), "INVALID_FETCH_SESSION_EPOCH")
		b.poll(inSession(w.consumerFetch(), id, noSession))
		expect(t, "closed", summary(t, b.poll(inSession(w.consumerFetch(), id, 5))), "FETCH_SESSION_ID_NOT_FOUND")
	})
}

func TestR49SizeLimitCutsOnlyASuffixAndStarvesNobody(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		for index := range int32(3) {
			b.put(index, "a")
			b.put(index, "b")
		}
		tiny := func(req *kmsg.FetchRequest) *kmsg.FetchRequest {
			req.MaxBytes = 1
			return req
		}
		first := <-b.poll(tiny(inSession(w.consumerFetch(0, 0, 0), 0, openSession)))
		expect(t, "first batch, over the limit", values(t, only(first).RecordBatches), "a")
		expect(t, "second", summary(t, b.poll(tiny(inSession(w.consumerFetch(1), first.SessionID, 1)))), "1:a")
		expect(t, "third", summary(t, b.poll(tiny(inSession(w.consumerFetch(1, 1), first.SessionID, 2)))), "2:a")
		expect(t, "fourth", summary(t, b.poll(tiny(inSession(w.consumerFetch(1, 1, 1), first.SessionID, 3)))), "0:b")
	})
}

func TestSessionCacheIsBounded(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		open := func(replica int32, offsets ...int64) int32 {
			req := inSession(w.consumerFetch(offsets...), 0, openSession)
			req.ReplicaState.ID = replica
			return (<-b.poll(req)).SessionID
		}
		oldest := open(-1, 0)
		time.Sleep(time.Second)
		open(-1, 0)
		expect(t, "a third consumer's session", open(-1, 0), 0)
		expect(t, "a follower has a session", open(2, 0) != 0, true)
		expect(t, "the oldest session", b.sessions.find(oldest), nil)

		time.Sleep(2 * sessionEvictableAfter)
		greedy := open(-1, make([]int64, 2*maxUnknownPartitions)...)
		expect(t, "idle sessions give way", greedy != 0, true)
		expect(t, "a session of unknown partitions", summary(t, b.poll(inSession(w.consumerFetch(), greedy, 1))), "FETCH_SESSION_ID_NOT_FOUND")
	})
}

func TestFollowersPollCanBeWoken(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		b := w.brokers[1]
		fetch := func(id, epoch int32, offsets ...int64) *kmsg.FetchRequest {
			req := inSession(w.consumerFetch(offsets...), id, epoch)
			req.ReplicaState.ID, req.ReplicaState.Epoch = 2, 2
			return req
		}
		id := (<-b.poll(fetch(0, openSession, 0))).SessionID
		replies := b.poll(waiting(fetch(id, 1)))
		expect(t, "poll", summary(t, replies), "waiting")
		b.WakeFetch(id, "")
		expect(t, "woken poll", summary(t, replies), "")
		b.WakeFetch(id, "")
		expect(t, "poll that the call overtook", summary(t, b.poll(waiting(fetch(id, 2)))), "")
		replies = b.poll(waiting(fetch(id, 3)))
		b.acksAll("a")
		expect(t, "poll after an uncommitted write", summary(t, replies), "0:a")
	})
}

func TestConsumerReadsOnlyCommittedRecordsFromAFollower(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		replies := w.brokers[2].poll(waiting(w.consumerFetch(0)))
		w.brokers[1].acksAll("a")
		w.catchUp(2, 1)
		expect(t, "uncommitted", summary(t, replies), "waiting")
		w.catchUp(3, 1)
		w.catchUp(2, 1)
		expect(t, "committed", summary(t, replies), "0:a")
		ahead := only(<-w.brokers[2].poll(w.consumerFetch(5)))
		expect(t, "past the follower's end", codeName(ahead.ErrorCode), "NOT_LEADER_FOR_PARTITION")
		expect(t, "leader named", ahead.CurrentLeader.LeaderID, 1)
	})
}

func TestALateFetchDoesNotOutlastTheFollowersSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, nil)
		leader := w.brokers[1]
		asFollower := func(req *kmsg.FetchRequest, session, epoch int32) *kmsg.FetchRequest {
			req.ReplicaState.ID, req.ReplicaState.Epoch, req.SessionID, req.SessionEpoch = 2, 2, session, epoch
			return req
		}
		write := leader.acksAll("a")
		session := (<-leader.poll(asFollower(w.consumerFetch(1), 0, openSession))).SessionID
		idle := leader.poll(waiting(asFollower(w.consumerFetch(), session, 1)))
		<-leader.poll(asFollower(w.consumerFetch(0), 0, openSession)) // It was sent before, on a connection that hung.
		w.catchUp(3, 1)
		<-idle
		<-leader.poll(asFollower(w.consumerFetch(), session, 2))
		expect(t, "the write", write.String(), "offset 0")
	})
}

func TestOnlyAFetchFarBehindTheEndNeedsALookup(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		b.put(1, "a")
		expect(t, "just written", b.NeedsLookup(w.consumerFetch(0, 0)), false)
		b = w.start(1, w.stop(1))
		expect(t, "at the end", b.NeedsLookup(w.consumerFetch(0, 1)), false)
		expect(t, "written before a restart", b.NeedsLookup(w.consumerFetch(0, 0)), true)
	})
}
