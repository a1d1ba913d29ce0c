package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"
)

const (
	// quorumPatience is how long a healthy controller may take to answer at all.
	quorumPatience = time.Second
	minBackoff     = 10 * time.Millisecond
	maxBackoff     = 50 * time.Millisecond
)

// Quorum sends requests to whichever controller is active. It is safe for concurrent use.
type Quorum struct {
	// Hold is how long a controller may keep a request on purpose, as in a long
	// poll; 1 s unless changed before the first call. One that is silent for a
	// second more is left for the next. That bound doubles each time within a
	// call, so that slow work can finish.
	Hold time.Duration

	dialer      Dialer
	active      atomic.Pointer[voter] // the one to try first
	roster      *Roster               // nil if the addresses are fixed
	discoveries *rate.Limiter

	life   context.Context
	end    context.CancelFunc
	mu     sync.Mutex // guards voters and listed, and orders the start of a probe with Close
	voters []*voter   // replaced, never changed
	listed *[]string  // the roster's addresses that voters stand for
	probes sync.WaitGroup
}

// voter is one controller. Once it has let a call time out it is silent: calls
// pass it over, and only a probe waits on it, until it shows a sign of life.
type voter struct {
	*Client
	silent, probing atomic.Bool
}

// Quorum returns a client of the controllers at addresses, without connecting.
func (d Dialer) Quorum(addresses []string) *Quorum {
	d.Timeout = cmp.Or(d.Timeout, quorumPatience)
	q := &Quorum{Hold: time.Second, dialer: d, discoveries: rate.NewLimiter(rate.Every(discoveryInterval), 1)}
	q.life, q.end = context.WithCancel(context.Background())
	for _, address := range addresses {
		q.voters = append(q.voters, &voter{Client: d.Client(address)})
	}
	return q
}

// Close ends every connection and the calls on them. Later calls fail with net.ErrClosed.
func (q *Quorum) Close() {
	q.mu.Lock()
	q.end()
	q.mu.Unlock()
	for _, v := range q.current() {
		v.Close()
	}
	q.probes.Wait()
}

// Do is Send for requests where a repeat makes no difference to the caller.
func (q *Quorum) Do(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	resp, _, err := q.send(ctx, req)
	return resp, err
}

// send tries the controllers in turn until the active one answers req. If ctx ends
// first, the error is both ctx's and REQUEST_TIMED_OUT. uncertain reports that an
// attempt other than the one answered may have taken effect, or may yet: a refusal
// in resp, or an error, then does not prove that nothing changed.
func (q *Quorum) send(ctx context.Context, req kmsg.Request) (resp kmsg.Response, uncertain bool, err error) {
	c := call{req: req, bound: q.Hold + quorumPatience}
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		if resp, err := q.round(ctx, &c); resp != nil || err != nil {
			return resp, c.uncertain, err
		}
		q.discover(ctx, c.followers)
		select {
		case <-time.After(backoff):
		case <-ctx.Done():
			return nil, c.uncertain, &noControllerError{cause: ctx.Err(), faults: c.faults}
		case <-q.life.Done():
			return nil, c.uncertain, net.ErrClosed
		}
	}
}

// call is the state of one Send.
type call struct {
	req       kmsg.Request
	bound     time.Duration
	uncertain bool
	voters    []*voter
	faults    []error  // the last of each voter
	followers []*voter // those that said in this round that they are not active
}

// round tries each voter once. With neither a reply nor an error, another is due.
// One address that does not serve the request, as a broker's does not, is passed
// over like any other fault.
func (q *Quorum) round(ctx context.Context, c *call) (kmsg.Response, error) {
	voters := q.current()
	if !slices.Equal(voters, c.voters) {
		c.voters, c.faults = voters, make([]error, len(voters))
	}
	c.followers = nil
	first, unserved := max(0, slices.Index(voters, q.active.Load())), 0
	for n := 0; n < len(voters) && ctx.Err() == nil; n++ {
		i := (first + n) % len(voters)
		v := voters[i]
		if v.silent.Load() {
			q.probe(v)
			c.faults[i] = fmt.Errorf("%s does not answer", v.address)
			continue
		}
		resp, err := c.attempt(ctx, v)
		switch {
		case err == nil:
			q.active.Store(v)
			return resp, nil
		case errors.Is(err, kerr.UnsupportedVersion):
			if unserved++; unserved == len(voters) {
				return nil, err
			}
			c.faults[i] = err
		case ctx.Err() == nil || c.faults[i] == nil:
			c.faults[i] = err
		}
		// A caller that gives up sooner than the bound must not start here again.
		if active := q.active.Load(); active == v || !slices.Contains(voters, active) {
			q.active.CompareAndSwap(active, voters[(i+1)%len(voters)])
		}
	}
	return nil, nil
}

func (c *call) attempt(ctx context.Context, v *voter) (kmsg.Response, error) {
	conn, err := v.acquire(ctx)
	if err != nil {
		v.failed(ctx, err)
		return nil, err
	}
	defer v.release(conn)
	if _, err := conn.Version(c.req); err != nil {
		return nil, err
	}
	resp, err := conn.do(ctx, time.Now().Add(c.bound), c.req)
	if err != nil {
		c.uncertain = true
		if timedOut(err) {
			c.bound *= 2
		}
		v.failed(ctx, err)
		return nil, err
	}
	switch topLevelCode(resp) {
	case kerr.NotController.Code, kerr.NotLeaderForPartition.Code:
		c.followers = append(c.followers, v)
		return nil, fmt.Errorf("%s is not the active controller", v.address)
	case kerr.RequestTimedOut.Code:
		c.uncertain = true
		return nil, fmt.Errorf("%s could not tell whether the request took effect", v.address)
	}
	return resp, nil
}

func (v *voter) failed(ctx context.Context, err error) {
	if ctx.Err() == nil && timedOut(err) {
		v.silent.Store(true)
		v.dropIdle()
	}
}

// probe dials a silent voter in the background, unless that is already under way.
func (q *Quorum) probe(v *voter) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.life.Err() != nil || v.probing.Swap(true) {
		return
	}
	q.probes.Go(func() {
		defer v.probing.Store(false)
		conn, err := v.dial(q.life)
		if err == nil {
			v.release(conn)
		}
		v.silent.Store(timedOut(err))
	})
}

func timedOut(err error) bool {
	e, ok := errors.AsType[net.Error](err)
	return ok && e.Timeout()
}

// topLevelCode is the error code that stands for the whole of resp, or 0.
func topLevelCode(resp kmsg.Response) int16 {
	// Here a follower answers for the metadata partition, not for the request.
	if r, ok := resp.(*kmsg.DescribeQuorumResponse); ok && len(r.Topics) > 0 && len(r.Topics[0].Partitions) > 0 {
		return cmp.Or(r.ErrorCode, r.Topics[0].Partitions[0].ErrorCode)
	}
	if code := reflect.ValueOf(resp).Elem().FieldByName("ErrorCode"); code.IsValid() {
		return int16(code.Int())
	}
	return 0
}

// noControllerError says what each voter did. It does not wrap those faults, as
// none of them is a refusal of the request.
type noControllerError struct {
	cause  error
	faults []error
}

func (e *noControllerError) Unwrap() []error { return []error{kerr.RequestTimedOut, e.cause} }

func (e *noControllerError) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "no active controller answered (%v)", e.cause)
	for _, fault := range e.faults {
		if fault != nil {
			fmt.Fprintf(&text, "; %v", fault)
		}
	}
	return text.String()
}
