package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/test/chaos/internal/cluster"
	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/chaos/internal/wait"
)

// Nemesis inflicts a schedule.
type Nemesis struct {
	Cluster  *cluster.Cluster
	Schedule *Schedule
	Start    time.Time
	// Logf is told what is done, as it happens.
	Logf func(format string, args ...any)
	// Spared nodes are never stopped, so that a leak has time to show. It may change between rounds.
	Spared []*cluster.Node

	flushed bool

	mu     sync.Mutex
	faults []history.Fault
	flips  []flip
}

// Faults returns what has been done so far.
func (n *Nemesis) Faults() []history.Fault {
	n.mu.Lock()
	defer n.mu.Unlock()
	faults := slices.Clone(n.faults)
	slices.SortFunc(faults, func(a, b history.Fault) int { return cmp.Compare(a.From, b.From) })
	return faults
}

type round struct {
	*Nemesis
	plan
	victimNode *cluster.Node
	// ends is when steps stop trying to begin.
	ends time.Time
}

// step is one fault while it is inflicted.
type step struct {
	*round
	planned
	ctx    context.Context
	rng    *rand.Rand
	struck []int32
	from   time.Time
}

// Round inflicts the next round on a whole cluster, and returns once every fault is healed and the cluster is whole again.
func (n *Nemesis) Round(ctx context.Context) error {
	r := &round{Nemesis: n, plan: n.Schedule.next()}
	if err := n.setFlushed(ctx, r.plan.flushed); err != nil {
		return fmt.Errorf("changing flush.messages: %w", err)
	}
	mortals := n.mortal(n.Cluster.Brokers)
	r.victimNode, r.ends = mortals[r.victim%len(mortals)], time.Now().Add(roundTime)
	n.Logf("round: %v may lose its disk; flush.messages=1: %t", r.victimNode, r.plan.flushed)
	errs := make([]error, len(r.steps))
	var steps sync.WaitGroup
	for i, p := range r.steps {
		steps.Go(func() {
			s := &step{round: r, planned: p, ctx: ctx, rng: rand.New(rand.NewPCG(p.seed, 0))}
			if wait.Sleep(ctx, p.at); ctx.Err() == nil {
				errs[i] = s.run()
			}
		})
	}
	steps.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if err := wait.Insist(ctx, n.Cluster.CheckWhole); err != nil {
		return fmt.Errorf("the cluster is not whole %v after its faults were healed: %w", wait.Patience, err)
	}
	return nil
}

func (s *step) run() error {
	err := s.kind.inflict(s)
	if !s.from.IsZero() {
		s.Logf("end of %s %v", s.kind.name, s.struck)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.faults = append(s.faults, history.Fault{Kind: s.kind.name, Nodes: s.struck, From: s.from.Sub(s.Start), To: time.Since(s.Start)})
	}
	if err != nil {
		return fmt.Errorf("%s %v: %w", s.kind.name, s.struck, err)
	}
	return nil
}

// strike records that the fault has begun. A step that finds nothing to act on never calls it, and is not counted.
func (s *step) strike(detail string, nodes ...*cluster.Node) {
	s.from, s.struck = time.Now(), cluster.IDs(nodes...)
	s.Logf("%s %v %s", s.kind.name, s.struck, detail)
}

// last waits for the fault's length, and heals it.
func (s *step) last(heal func()) {
	wait.Sleep(s.ctx, s.length)
	heal()
}

// setFlushed needs a whole cluster.
func (n *Nemesis) setFlushed(ctx context.Context, flushed bool) error {
	if flushed == n.flushed {
		return nil
	}
	const name = "log.flush.interval.messages"
	value := strconv.FormatInt(math.MaxInt64, 10)
	if n.flushed = flushed; flushed {
		value = "1"
	}
	err := wait.Insist(ctx, func(ctx context.Context) error {
		return n.Cluster.Kctl(ctx, nil, "config", "set", "--cluster", name+"="+value)
	})
	for _, broker := range n.Cluster.Brokers {
		if err != nil || !flushed {
			break
		}
		err = wait.Insist(ctx, func(ctx context.Context) error {
			if err := checkSetting(ctx, broker, name, value); err != nil {
				return err
			}
			return broker.WriteBack(ctx)
		})
	}
	return err
}

func checkSetting(ctx context.Context, broker *cluster.Node, name, value string) error {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: fmt.Sprint(broker.ID), ConfigNames: []string{name},
	}}
	response, err := broker.Ask(ctx, request)
	if err != nil {
		return err
	}
	for _, resource := range response.(*kmsg.DescribeConfigsResponse).Resources {
		for _, setting := range resource.Configs {
			if setting.Value != nil && *setting.Value == value {
				return nil
			}
		}
	}
	return fmt.Errorf("%v does not have %s=%s", broker, name, value)
}
