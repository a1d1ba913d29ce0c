package replica

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A user is a principal, and the partitions that it may not read.
type user struct {
	name      string
	forbidden map[int32]bool
}

type guardedReader struct {
	reader
	user
}

func (u user) Owner() string      { return u.name }
func (u user) RightsVersion() any { return len(u.forbidden) }

func (u user) MayRead(p TopicPartition) error {
	if u.forbidden[p.Index] {
		return kerr.TopicAuthorizationFailed
	}
	return nil
}

func (b *testBroker) pollAs(u user, req *kmsg.FetchRequest) chan *kmsg.FetchResponse {
	r := reader{b.t.Context(), make(chan *kmsg.FetchResponse, 1)}
	b.Fetch(req, guardedReader{r, u})
	return r.replies
}

func TestALostRightTakesEffectOnAnOpenSession(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		alice := user{"alice", map[int32]bool{}}
		id := (<-b.pollAs(alice, inSession(w.consumerFetch(0, 0), 0, openSession))).SessionID
		replies := b.pollAs(alice, waiting(inSession(w.consumerFetch(), id, 1)))
		alice.forbidden[0] = true
		b.put(0, "secret")
		expect(t, "a poll that was waiting", summary(t, replies), "0:TOPIC_AUTHORIZATION_FAILED")

		alice.forbidden[1] = true
		expect(t, "a partition with no news", summary(t, b.pollAs(alice, inSession(w.consumerFetch(), id, 2))),
			"0:TOPIC_AUTHORIZATION_FAILED 1:TOPIC_AUTHORIZATION_FAILED")
		clear(alice.forbidden)
		expect(t, "with the rights back", summary(t, b.pollAs(alice, inSession(w.consumerFetch(), id, 3))), "0:secret 1:")
	})
}

func TestASessionIsItsOwnersAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		b, node, eve := w.brokers[1], user{name: "node"}, user{name: "eve"}
		follow := func(id, epoch int32, offsets ...int64) *kmsg.FetchRequest {
			req := inSession(w.consumerFetch(offsets...), id, epoch)
			req.ReplicaState.ID, req.ReplicaState.Epoch = 2, 2
			return req
		}
		id := (<-b.pollAs(node, follow(0, openSession, 0))).SessionID
		replies := b.pollAs(node, waiting(follow(id, 1)))

		expect(t, "another's use", summary(t, b.pollAs(eve, follow(id, 2))), "FETCH_SESSION_ID_NOT_FOUND")
		<-b.pollAs(eve, follow(id, noSession))
		<-b.pollAs(node, inSession(w.consumerFetch(), id, noSession)) // As a consumer.
		b.WakeFetch(id, eve.name)
		expect(t, "the poll after others' attempts to end it", summary(t, replies), "waiting")
		b.WakeFetch(id, node.name)
		expect(t, "the poll that its owner woke", summary(t, replies), "")
		expect(t, "the next", summary(t, b.pollAs(node, follow(id, 2))), "")
	})
}
