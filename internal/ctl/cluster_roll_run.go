package ctl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/kontiki-log/kontiki/internal/wire"
)

const (
	// keepRollInterval is a small part of the silence after which another kctl may take over.
	keepRollInterval = 250 * time.Millisecond
	// commandGrace is how long a command has to exit after SIGTERM.
	commandGrace = 2 * time.Second
)

func (r *roller) roll(ctx context.Context) error {
	if err := r.claim(ctx); err != nil {
		return err
	}
	start := time.Now()
	keeping, stopKeeping := context.WithCancel(ctx)
	var keeper sync.WaitGroup
	keeper.Go(func() { r.keepClaim(keeping) })
	err := r.restartAll(ctx)
	stopKeeping()
	keeper.Wait()
	_, unreleased := r.order(context.WithoutCancel(ctx), wire.ReleaseRoll)
	switch {
	case err != nil: // If the claim was not released, it lapses.
		return fmt.Errorf("the roll halted: %w; put that right and run the same command to resume, or give up with `kctl cluster roll --abandon --yes`", err)
	case unreleased != nil:
		return fmt.Errorf("every node is done, but the roll is still on record: %w; run the same command to finish it", unreleased)
	}
	r.report("finished", nil, "The roll is complete, after %v.", elapsed(start))
	return nil
}

func elapsed(start time.Time) time.Duration { return time.Since(start).Round(100 * time.Millisecond) }

// claim makes this process the roll's runner. It gives way to a rival as soon as
// that one is heard from, and outwaits one that has died.
func (r *roller) claim(ctx context.Context) error {
	for silence := int64(-1); ; {
		reply, err := r.order(ctx, wire.ClaimRoll)
		switch {
		case err != nil || reply.Rival == nil:
			return err
		case reply.RivalSilenceMillis <= silence:
			return fmt.Errorf("%s is already rolling this cluster; follow it with `kctl node list`", *reply.Rival)
		}
		if silence = reply.RivalSilenceMillis; !pause(ctx) {
			return context.Cause(ctx)
		}
	}
}

func (r *roller) keepClaim(ctx context.Context) {
	for tick := time.Tick(keepRollInterval); ; {
		select {
		case <-tick:
			_, _ = r.order(ctx, wire.KeepRoll) // The next step finds out if the claim was lost.
		case <-ctx.Done():
			return
		}
	}
}

func (r *roller) restartAll(ctx context.Context) error {
	nodes, err := r.cluster.nodes(ctx)
	if err != nil {
		return err
	}
	if nodes.Roll != nil && len(nodes.Roll.Done) > 0 {
		r.report("resuming", nodes.Roll.Done, "Resuming a roll that has done %s.", nameNodes(nodes.Roll.Done))
	}
	for {
		ids, err := r.leaseNext(ctx)
		if err != nil || len(ids) == 0 {
			return err
		}
		if err := r.restart(ctx, ids); err != nil {
			return err
		}
	}
}

func nameNodes(ids []int32) string {
	if len(ids) == 1 {
		return "node " + idList(ids)
	}
	return "nodes " + idList(ids)
}

// leaseNext returns the nodes to restart now, or none at the end. It gives a risk the
// timeout to pass in, as one does after an election.
func (r *roller) leaseNext(ctx context.Context) ([]int32, error) {
	for start, told := time.Now(), false; ; told = true {
		reply, err := r.order(ctx, wire.AdvanceRoll)
		if err != nil || len(reply.Steps) == 0 {
			return nil, err
		}
		step := reply.Steps[0]
		if len(step.Check.Risks) == 0 {
			for _, warning := range step.Check.Warnings {
				r.report("warning", step.Nodes, "warning: %s", warning)
			}
			return step.Nodes, nil
		}
		if !told {
			r.report("waiting", step.Nodes, "Waiting until it is safe to stop %s: %s.", nameNodes(step.Nodes), step.Check.Risks[0])
		}
		if time.Since(start) > r.timeout || !pause(ctx) {
			return nil, fmt.Errorf("it is not safe to stop %s: %s", nameNodes(step.Nodes), step.Check.Risks[0])
		}
	}
}

// restart runs the command for each of the leased nodes that needs it, and waits until all are back.
func (r *roller) restart(ctx context.Context, ids []int32) error {
	start := time.Now()
	nodes, err := r.cluster.nodes(ctx)
	if err != nil {
		return err
	}
	if nodes.Roll == nil {
		return errors.New("it has been abandoned")
	}
	ctx, cancel := withNodeTimeout(ctx, r.nodeTimeout)
	defer cancel()
	place := fmt.Sprintf("[%d/%d]", len(nodes.Roll.Done)+len(ids), len(nodes.Nodes))
	failures := make([]error, len(ids))
	var commands sync.WaitGroup
	for i, id := range ids {
		// After a halt, the node may have been restarted by hand or be catching up still.
		if n := findNode(nodes, id); n.Lease != nil && n.Lease.Kind == wire.LeaseRoll && !n.Lease.Restarted {
			r.report("restarting", []int32{id}, "%s Restarting %s %d on %s.", place, n.Role, id, n.Host)
			commands.Go(func() { failures[i] = r.execute(ctx, n) })
		}
	}
	commands.Wait()
	if err := errors.Join(failures...); err != nil {
		return err
	}
	err = r.cluster.awaitNodes(ctx,
		func(nodes wire.Nodes) (string, error) { return missingFromStep(nodes, ids) },
		func(what string) { r.report("waiting", ids, "%s Waiting for %s.", place, what) })
	if err != nil {
		return fmt.Errorf("%s did not come back: %w", nameNodes(ids), err)
	}
	r.report("done", ids, "%s Done with %s, after %v.", place, nameNodes(ids), elapsed(start))
	return nil
}

// missingFromStep says what the nodes of a step still wait for.
func missingFromStep(nodes wire.Nodes, ids []int32) (string, error) {
	var missing []string
	for _, id := range ids {
		switch n := findNode(nodes, id); {
		case nodes.Roll == nil:
			return "", errors.New("the roll has been abandoned")
		case slices.Contains(nodes.Roll.Done, id):
			if n.State != wire.NodeUp { // The command may have restarted it twice.
				missing = append(missing, fmt.Sprintf("node %d, which is %s again", id, n.State))
			}
		case n.Lease == nil || n.Lease.Kind != wire.LeaseRoll:
			return "", fmt.Errorf("the stop lease on node %d has been abandoned", id)
		default:
			missing = append(missing, fmt.Sprintf("%s (node %d)", awaits(n.Lease), id))
		}
	}
	return strings.Join(missing, " and "), nil
}

// execute passes what the cluster says of a node only through the environment, so
// that the shell never reads it as code.
func (r *roller) execute(ctx context.Context, n wire.NodeState) error {
	shell := exec.CommandContext(ctx, "/bin/sh", "-c", r.command)
	shell.Env = append(os.Environ(), fmt.Sprintf("KONTIKI_NODE_ID=%d", n.ID), "KONTIKI_NODE_HOST="+n.Host, "KONTIKI_NODE_ROLE="+n.Role,
		"KONTIKI_NODE_PROGRAMS=k"+strings.ReplaceAll(n.Role, ",", " k"))
	shell.Stdout, shell.Stderr = r.cmd.ErrOrStderr(), r.cmd.ErrOrStderr()
	shell.Cancel = func() error { return shell.Process.Signal(syscall.SIGTERM) }
	shell.WaitDelay = commandGrace
	switch err := shell.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay): // A node that the command started may keep its output open.
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("the command for node %d was stopped: %w", n.ID, context.Cause(ctx))
	default:
		return fmt.Errorf("the command for node %d failed: %w", n.ID, err)
	}
}
