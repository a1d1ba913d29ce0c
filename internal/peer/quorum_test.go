package peer

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

func quorumOf(t *testing.T, nodes ...*node) *Quorum {
	q := pipes(nodes...).Quorum([]string{"a", "b", "c"}[:len(nodes)])
	t.Cleanup(q.Close)
	return q
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func TestQuorumFindsAndRemembersTheActiveController(t *testing.T) {
	for _, req := range []kmsg.Request{heartbeat(), wire.WakeFetch.Request(wire.FetchSession{}), kmsg.NewPtrEnvelopeRequest(), kmsg.NewPtrDescribeQuorumRequest()} {
		synctest.Test(t, func(t *testing.T) {
			a, b, c := newNode(nil), newNode(follows), newNode(accepts)
			a.down.Store(true)
			q, start := quorumOf(t, a, b, c), time.Now()
			for range 3 {
				if _, uncertain, err := q.send(t.Context(), req); err != nil || uncertain {
					t.Errorf("%s: %v, uncertain %v", nameOf(req), err, uncertain)
				}
			}
			if a.dials.Load() != 1 || b.calls.Load() != 1 || c.dials.Load() != 1 || c.calls.Load() != 3 || time.Since(start) != 0 {
				t.Errorf("%s: %d calls to the follower and %d to the leader, in %v", nameOf(req), b.calls.Load(), c.calls.Load(), time.Since(start))
			}
		})
	}
}

func TestFrozenControllerDoesNotDelayFindingItsSuccessor(t *testing.T) {
	for _, connected := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			a, b := newNode(accepts), newNode(follows)
			q, start := quorumOf(t, a, b, newNode(follows)), time.Now()
			if q.Hold = 300 * time.Millisecond; connected {
				beat(t, q)
			}
			a.frozen.Store(true)
			const election = 1500 * time.Millisecond
			time.AfterFunc(election, func() { b.become(accepts) })
			_, uncertain, err := q.send(t.Context(), heartbeat())
			if took := time.Since(start); err != nil || uncertain != connected || took > election+maxBackoff {
				t.Errorf("connected %v: %v after %v, uncertain %v", connected, err, took, uncertain)
			}
			a.frozen.Store(false)
			b.become(follows)
			_, err = q.Do(within(t, quorumPatience+2*maxBackoff), heartbeat())
			check(t, err)
		})
	}
}

func TestImpatientCallerGetsPastAFrozenController(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newNode(nil)
		a.frozen.Store(true)
		q := quorumOf(t, a, newNode(accepts))
		_, first := q.Do(within(t, 100*time.Millisecond), heartbeat())
		if _, second := q.Do(within(t, 100*time.Millisecond), heartbeat()); first == nil || second != nil {
			t.Errorf("first %v, then %v", first, second)
		}
	})
}

func TestHeldAndSlowRequestsFinish(t *testing.T) {
	for work, wantCalls := range map[time.Duration]int32{1900 * time.Millisecond: 1, 5 * time.Second: 3} {
		synctest.Test(t, func(t *testing.T) {
			n := newNode(takes(work))
			if _, err := quorumOf(t, n).Do(within(t, time.Minute), heartbeat()); err != nil || n.calls.Load() != wantCalls {
				t.Errorf("%v of work: %v after %d calls", work, err, n.calls.Load())
			}
		})
	}
}

func TestNoControllerIsATimeoutThatNamesEachVoter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := newNode(nil), newNode(follows), newNode(nil)
		a.down.Store(true)
		c.frozen.Store(true)
		_, err := quorumOf(t, a, b, c).Do(within(t, 5*time.Second), heartbeat())
		if !errors.Is(err, context.DeadlineExceeded) || wire.Code(err) != kerr.RequestTimedOut.Code || errors.Is(err, kerr.NotController) {
			t.Errorf("%v, with code %d", err, wire.Code(err))
		}
		if want := "connection refused; b is not the active controller; c does not answer"; !strings.HasSuffix(err.Error(), want) {
			t.Error(err)
		}
		if b.calls.Load() > 100 || c.dials.Load() > 5 {
			t.Errorf("%d calls to the follower and %d dials of the frozen voter", b.calls.Load(), c.dials.Load())
		}
	})
}

func TestUnservedRequestFailsAtOnce(t *testing.T) {
	if _, uncertain, err := quorumOf(t, newNode(nil)).send(t.Context(), kmsg.NewPtrMetadataRequest()); !errors.Is(err, kerr.UnsupportedVersion) || uncertain {
		t.Errorf("%v, uncertain %v", err, uncertain)
	}
}

func TestAddressThatIsNoControllerDoesNotHideTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := newNode(accepts), newNode(nil), newNode(follows)
		b.stranger.Store(true)
		q := quorumOf(t, a, b, c)
		beat(t, q)
		a.become(follows)
		time.AfterFunc(time.Second, func() { c.become(accepts) })
		if _, uncertain, err := q.send(within(t, time.Minute), heartbeat()); err != nil || uncertain {
			t.Errorf("%v, uncertain %v", err, uncertain)
		}
	})
}

func TestR6RefusalIsDefiniteOnlyIfNoAttemptMayHaveRun(t *testing.T) {
	for name, first := range map[string]handler{"follows": follows, "crashes": crashes, "hangs": hangs, "is deposed": refuses(kerr.RequestTimedOut)} {
		synctest.Test(t, func(t *testing.T) {
			resp, uncertain, err := quorumOf(t, newNode(first), newNode(refuses(kerr.IneligibleReplica))).send(t.Context(), heartbeat())
			if check(t, err); topLevelCode(resp) != kerr.IneligibleReplica.Code || uncertain != (name != "follows") {
				t.Errorf("the first controller %s: code %d, uncertain %v", name, topLevelCode(resp), uncertain)
			}
		})
	}
}

func TestClosedIdleConnectionRaisesNoDoubt(t *testing.T) {
	n := newNode(accepts)
	q := Dialer{Timeout: time.Minute}.Quorum([]string{n.listen(t)})
	defer q.Close()
	q.Hold = time.Minute
	beat(t, q)
	beat(t, q)
	n.hangUp()
	if _, err := q.voters[0].idle[0].socket.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatalf("waiting for the close to arrive: %v", err)
	}
	if _, uncertain, err := q.send(t.Context(), heartbeat()); err != nil || uncertain || n.dials.Load() != 2 {
		t.Errorf("%v, uncertain %v, %d dials", err, uncertain, n.dials.Load())
	}
}

var createTopics = kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.CreateTopicsRequest{Version: 7}, 42)[wire.SizeBytes:]

// createsOneOfTwo makes the topic "new", and finds that "old" exists.
func createsOneOfTwo(t *testing.T) handler {
	return func(req kmsg.Request) kmsg.Response {
		e := req.(*kmsg.EnvelopeRequest)
		if string(e.RequestData) != string(createTopics) || string(e.RequestPrincipal) != "User:thor" || string(e.ClientHostAddress) != "\x7f\x00\x00\x09" {
			t.Errorf("envelope %+v", e)
		}
		inner := kmsg.CreateTopicsResponse{Version: 7, Topics: []kmsg.CreateTopicsResponseTopic{
			{Topic: "new", NumPartitions: 3},
			{Topic: "old", ErrorCode: kerr.TopicAlreadyExists.Code, ErrorMessage: new("old exists")},
		}}
		return &kmsg.EnvelopeResponse{ResponseData: inner.AppendTo([]byte{0, 0, 0, 42, 0})}
	}
}

func forward(t *testing.T, first, second handler) ([]byte, error) {
	return quorumOf(t, newNode(first), newNode(second)).Forward(within(t, time.Minute), createTopics, "User:thor", netip.MustParseAddr("::ffff:127.0.0.9"), false)
}

func TestForwardHidesRefusalsThatItsOwnRepeatMayHaveCaused(t *testing.T) {
	for want, first := range map[*kerr.Error]handler{kerr.TopicAlreadyExists: follows, kerr.RequestTimedOut: crashes} {
		synctest.Test(t, func(t *testing.T) {
			reply, err := forward(t, first, createsOneOfTwo(t))
			check(t, err)
			id, body, err := wire.ParseResponseHeader(reply, int16(kmsg.CreateTopics), 7)
			check(t, err)
			resp := kmsg.CreateTopicsResponse{Version: 7}
			check(t, resp.ReadFrom(body))
			made, old := resp.Topics[0], resp.Topics[1]
			if id != 42 || made.ErrorCode != 0 || made.NumPartitions != 3 || old.ErrorCode != want.Code || !strings.HasSuffix(*old.ErrorMessage, "old exists") {
				t.Errorf("want %v: reply %d is %+v", want, id, resp.Topics)
			}
		})
	}
}

func TestForwardReportsARefusedEnvelope(t *testing.T) {
	for want, first := range map[*kerr.Error]handler{kerr.InvalidRequest: follows, kerr.RequestTimedOut: crashes} {
		synctest.Test(t, func(t *testing.T) {
			if _, err := forward(t, first, refuses(kerr.InvalidRequest)); wire.Code(err) != want.Code {
				t.Errorf("got %v, want %v", err, want)
			}
		})
	}
}
