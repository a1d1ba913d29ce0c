package replica

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/metadata"
)

// inThrottledWorld has broker 3 out of sync and ten batches behind. A batch takes a little over a second.
func inThrottledWorld(t *testing.T, list string, rate config.Setting[int64], f func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, map[string]string{list: "0:1,0:2,0:3"})
		w.setRate(rate, new("10000"))
		w.assign(1, 1, 2)
		for range 10 {
			w.brokers[1].acksOne(strings.Repeat("x", 10_000))
		}
		w.catchUp(2, 1)
		f(t, w)
	})
}

func (w *world) setRate(rate config.Setting[int64], value *string) {
	w.commit(metadata.SetNodeConfig{Broker: metadata.NoBroker, Name: rate.Name, Value: value})
}

// pollOne is a follower's long poll of broker 1 for one batch.
func (w *world) pollOne(follower metadata.BrokerID, offset int64) chan *kmsg.FetchResponse {
	req := w.consumerFetch(offset)
	req.ReplicaState.ID, req.ReplicaState.Epoch = int32(follower), int64(w.img.Broker(follower).Epoch)
	req.MaxWaitMillis, req.Topics[0].Partitions[0].PartitionMaxBytes = 60_000, 1
	return w.brokers[1].poll(req)
}

func TestLeaderThrottlesOnlyFollowersThatAreOutOfSync(t *testing.T) {
	inThrottledWorld(t, config.LeaderThrottledReplicas, config.LeaderThrottledRate, func(t *testing.T, w *world) {
		took := func(follower metadata.BrokerID, from, to int64) time.Duration {
			start := time.Now()
			for offset := from; offset < to; offset++ {
				expect(t, "bytes", len(values(t, only(<-w.pollOne(follower, offset)).RecordBatches)), 10_000)
			}
			return time.Since(start).Round(time.Second)
		}
		expect(t, "five batches for the follower that is out of sync", took(3, 0, 5), 4*time.Second)
		expect(t, "ten for the one in sync", took(2, 0, 10), 0)

		answered := func(change func()) bool {
			reply := w.pollOne(3, 5)
			change()
			synctest.Wait()
			return len(reply) > 0
		}
		w.setRate(config.LeaderThrottledRate, new("0"))
		expect(t, "at a rate of 0", answered(func() { time.Sleep(30 * time.Second) }), false)
		expect(t, "when the rate is removed", answered(func() { w.setRate(config.LeaderThrottledRate, nil) }), true)
		w.setRate(config.LeaderThrottledRate, new("0"))
		expect(t, "when the leader leaves the list", answered(func() {
			w.commit(metadata.SetTopicConfig{Topic: w.topic, Name: config.LeaderThrottledReplicas, Value: new("0:2,1:1")})
		}), true)
	})
}

func TestFollowerThrottlesItselfOnlyWhileOutOfSync(t *testing.T) {
	inThrottledWorld(t, config.FollowerThrottledReplicas, config.FollowerThrottledRate, func(t *testing.T, w *world) {
		// The test runs this fetcher's loop, for one batch at a time.
		p := w.brokers[3].partition()
		f := &fetcher{m: p.m, work: pause.NewSignal(), maxBackoff: time.Second}
		f.session.init(f)
		p.locked(func(*wakeups) { p.fetcher = f })
		f.follow(p, p.epoch)
		copyTo := func(end int64) time.Duration {
			start := time.Now()
			for int64(p.log.End()) < end {
				f.session.obey(f.takeOrders())
				if f.session.pace(); f.session.isIdle() {
					<-f.work
					continue
				}
				w.check(f.session.apply(<-w.pollOne(3, f.session.request().Topics[0].Partitions[0].FetchOffset)))
			}
			return time.Since(start).Round(time.Second)
		}
		expect(t, "four batches", copyTo(4), 3*time.Second)
		w.setRate(config.FollowerThrottledRate, new("5000"))
		expect(t, "two at half the rate", copyTo(6), 4*time.Second)

		w.setRate(config.FollowerThrottledRate, new("0"))
		var joining sync.WaitGroup
		defer joining.Wait()
		joining.Go(func() {
			time.Sleep(5 * time.Second)
			synctest.Wait()
			w.assign(1, 1, 2, 3)
		})
		expect(t, "the rest, at a rate of 0 until it is in the ISR", copyTo(10), 5*time.Second)
	})
}

func TestFollowerThatTheHighWatermarkWaitsForIsNotThrottled(t *testing.T) {
	inThrottledWorld(t, config.LeaderThrottledReplicas, config.LeaderThrottledRate, func(t *testing.T, w *world) {
		w.catchUp(3, 1) // It is proposed, and the controller has yet to answer.
		w.setRate(config.LeaderThrottledRate, new("0"))
		write := w.brokers[1].acksAll("a")
		w.catchUp(2, 1)
		w.catchUp(3, 1)
		expect(t, "write", write.String(), "offset 10")
	})
}

func TestAMovesThrottleSlowsOnlyWhatItAddsAndEndsWithIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		move := func(throttle int64, adding ...metadata.BrokerID) {
			state := *w.img.Partition(metadata.PartitionID{Topic: w.topic})
			state.Adding, state.Throttle, state.Epoch = adding, throttle, state.Epoch+1
			w.commit(metadata.SetPartition{Topic: w.topic, State: state})
		}
		w.assign(1, 1, 2)
		for range 10 {
			w.brokers[1].acksOne(strings.Repeat("x", 10_000))
		}
		w.catchUp(2, 1)
		w.assign(1, 1)
		took := func(follower metadata.BrokerID, from, to int64) time.Duration {
			start := time.Now()
			for offset := from; offset < to; offset++ {
				expect(t, "bytes", len(values(t, only(<-w.pollOne(follower, offset)).RecordBatches)), 10_000)
			}
			return time.Since(start).Round(time.Second)
		}
		move(10_000, 3)
		expect(t, "five batches for the new replica", took(3, 0, 5), 4*time.Second)
		expect(t, "five for an old one that is out of sync", took(2, 0, 5), 0)
		expect(t, "the new replica slows itself", w.brokers[3].partition().throttled.Load(), true)
		expect(t, "the old one does", w.brokers[2].partition().throttled.Load(), false)
		move(0)
		expect(t, "four more once the move is over", took(3, 5, 9), 0)
		expect(t, "it slows itself then", w.brokers[3].partition().throttled.Load(), false)
	})
}
