package faults

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/kontiki-log/kontiki/test/chaos/internal/cluster"
	"github.com/kontiki-log/kontiki/test/chaos/internal/wait"
)

// try runs a command that other faults may well defeat. One that fails may still have taken effect.
func (s *step) try(args ...string) bool {
	ctx, cancel := context.WithTimeout(s.ctx, wait.Patience)
	defer cancel()
	err := s.Cluster.Kctl(ctx, nil, append(args, "--timeout", "4s")...)
	if err != nil {
		text := err.Error()
		s.Logf("%s: %s", s.kind.name, text[strings.LastIndexByte(text, '\n')+1:])
	}
	return err == nil
}

// begin tries a command for as long as the round lasts.
func (s *step) begin(args ...string) bool {
	for !s.try(args...) {
		if wait.Sleep(s.ctx, time.Second); time.Now().After(s.ends) || s.ctx.Err() != nil {
			return false
		}
	}
	return true
}

// insist runs a command that must succeed once the faults are healed.
func (s *step) insist(args ...string) error {
	return wait.Insist(s.ctx, func(ctx context.Context) error { return s.Cluster.Kctl(ctx, nil, args...) })
}

// move reassigns the round's partition or another. The throttle makes the move last, so that faults meet it.
func (s *step) move() error {
	target, cancel := s.shuffled(s.Cluster.Brokers)[:cluster.Replicas], s.chance(25)
	partitions := s.Cluster.Partitions(s.ctx)
	if len(partitions) == 0 {
		return nil
	}
	p := partitions[s.focus%len(partitions)]
	if s.chance(40) {
		p = pick(s, partitions)
	}
	for _, n := range without(s.Cluster.Brokers, target...) { // The target must gain a broker, or nothing is copied.
		if !slices.Contains(p.Replicas, n.ID) {
			target[s.rng.IntN(len(target))] = n
		}
	}
	replicas := strings.ReplaceAll(strings.Trim(fmt.Sprint(cluster.IDs(target...)), "[]"), " ", ",")
	if s.begin("partition", "reassign", "--topic", p.String(), "--replicas", replicas, "--throttle", "100000", "--yes") {
		s.strike(fmt.Sprintf("%v from %v", p, p.Replicas), target...)
		if wait.Sleep(s.ctx, s.length); cancel {
			s.try("partition", "cancel", "--topic", p.String(), "--yes")
		}
	}
	return s.insist("partition", "throttle", "off")
}

func (s *step) moveDisk() error {
	n, from := s.aimAtBroker(s.Cluster.Brokers), s.rng.IntN(2)
	p, ok := s.focused()
	args := []string{"disk", "move", "--broker", fmt.Sprint(n.ID), "--from", n.LogDirs[from], "--to", n.LogDirs[1-from]}
	if ok && slices.Contains(p.Replicas, n.ID) && s.chance(50) {
		args = append(args, "--topic", p.Topic)
	}
	if s.begin(args...) {
		s.strike("", n)
	}
	return nil
}

// drain empties a broker, perhaps thinks better of it, and spreads the partitions out again.
func (s *step) drain() error {
	n := pick(s, s.mortal(s.Cluster.Brokers))
	id := fmt.Sprint(n.ID)
	if s.begin("node", "drain", id, "--concurrency", "2", "--detach", "--yes") {
		s.strike("", n)
		if wait.Sleep(s.ctx, s.length); s.chance(50) {
			s.try("cluster", "plan", "cancel", "--yes")
		}
	}
	if err := s.insist("node", "uncordon", id); err != nil {
		return err
	}
	return s.insist("cluster", "rebalance", "--concurrency", "2", "--yes")
}

// roll runs kctl again whenever the roll halts. While some nodes are spared, it takes one other through maintenance instead.
func (s *step) roll() error {
	if len(s.Spared) > 0 {
		return s.maintain(s.aim(s.Spared...))
	}
	s.strike("", s.Cluster.Nodes()...)
	output, watcher := io.Pipe()
	restarts := make(chan error)
	go func() {
		var errs []error
		for lines := bufio.NewScanner(output); lines.Scan(); {
			var id int32
			if _, err := fmt.Sscanf(lines.Text(), "please restart %d", &id); err == nil {
				s.Logf("roll: restarting node %d", id)
				errs = append(errs, s.bounce(s.Cluster.Node(id), 0))
			}
		}
		restarts <- errors.Join(errs...)
	}()
	err := wait.Insist(s.ctx, func(ctx context.Context) error {
		return s.Cluster.Kctl(ctx, watcher, "cluster", "roll", "--exec", `echo "please restart $KONTIKI_NODE_ID"`, "--node-timeout", "1m")
	})
	watcher.Close()
	return errors.Join(err, <-restarts)
}

func (s *step) maintain(n *cluster.Node) (err error) {
	id := fmt.Sprint(n.ID)
	if s.begin("node", "maintenance", "begin", id) {
		s.strike("as maintenance", n)
		err = s.bounce(n, s.length)
	}
	return errors.Join(err, s.insist("node", "maintenance", "end", id, "--node-timeout", "1m"))
}
