package main

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/bench/internal/report"
)

const failoverLeadIn = time.Second

var (
	killStall        = report.Figure{Name: "longest stall", Unit: "s", Target: 30}
	killRejoin       = report.Figure{Name: "restart to full ISR", Unit: "s", Target: 15}
	freezeStall      = report.Figure{Name: "longest stall", Unit: "s", Target: 2}
	controllerOutage = report.Figure{Name: "until a topic can be created", Unit: "s", Target: 3}
	rollingTotal     = report.Figure{Name: "total", Unit: "s", Target: 15}
	rollingStall     = report.Figure{Name: "longest stall", Unit: "s", Target: 5}

	killWorkload = &workload{
		name: "kill", title: "kill -9 of a leader under load",
		figures: []report.Figure{killStall, killRejoin},
		run:     underLoad(killStall, killLeader), replicated: true, repeats: true,
	}
	freezeWorkload = &workload{
		name: "freeze", title: "SIGSTOP of a leader (the client gives up after 1.5 s)",
		figures: []report.Figure{freezeStall},
		// A write times out after the sum of these. The second is also the limit on a handshake or a
		// metadata request, so it must be enough for a cold JVM.
		run: underLoad(freezeStall, freezeLeader,
			kgo.ProduceRequestTimeout(time.Second), kgo.RequestTimeoutOverhead(500*time.Millisecond)),
		replicated: true, repeats: true,
	}
	controllerWorkload = &workload{
		name: "controller", title: "kill -9 of the active controller",
		figures: []report.Figure{controllerOutage},
		run:     killController, replicated: true, repeats: true,
	}
	rollingWorkload = &workload{
		name: "rolling", title: "SIGTERM and restart of each broker in turn",
		figures: []report.Figure{rollingTotal, rollingStall},
		run:     underLoad(rollingStall, restartEach), replicated: true, repeats: true,
	}
)

// underLoad makes a workload of a fault, which must leave the cluster whole again. Each partition
// has a client of its own, so that writes to a healthy one cannot hide the stall of another.
func underLoad(stall report.Figure, fault func(context.Context, *trial, *load) error, options ...kgo.Opt) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		load, err := startLoad(ctx, t.cluster, loadPlan{partitions: 6, clients: 6, pinned: true, interval: 10 * time.Millisecond, options: options})
		if err != nil {
			return err
		}
		defer load.close()
		if err := sleep(load.alive, scaled(t.opts, failoverLeadIn)); err != nil {
			return err
		}
		load.forgetStalls()
		if err := fault(load.alive, t, load); err != nil {
			return err
		}
		if err := load.awaitWrites(1); err != nil {
			return err
		}
		t.record(stall, load.longestStall().Seconds())
		return load.finish()
	}
}

func killLeader(ctx context.Context, t *trial, load *load) error {
	victim, err := load.topic.firstLeader(ctx)
	if err != nil {
		return err
	}
	if err := victim.end(ctx, syscall.SIGKILL); err != nil {
		return err
	}
	if err := load.awaitWrites(1); err != nil {
		return err
	}
	began := time.Now()
	if err := t.rejoin(ctx, victim, load.topic); err != nil {
		return err
	}
	t.record(killRejoin, time.Since(began).Seconds())
	return nil
}

func freezeLeader(ctx context.Context, _ *trial, load *load) error {
	victim, err := load.topic.firstLeader(ctx)
	if err != nil {
		return err
	}
	if err := victim.process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	// A signal takes a moment to stop every thread, so one more write may yet get through.
	if err := load.awaitWrites(3); err != nil {
		return err
	}
	if err := victim.process.Signal(syscall.SIGCONT); err != nil {
		return err
	}
	return load.topic.awaitFullISR(ctx)
}

func restartEach(ctx context.Context, t *trial, load *load) error {
	began := time.Now()
	for _, broker := range t.brokers {
		if err := t.restart(ctx, broker, load.topic); err != nil {
			return err
		}
	}
	t.record(rollingTotal, time.Since(began).Seconds())
	return nil
}

// restart stops a broker with SIGTERM, and has it rejoin.
func (c *cluster) restart(ctx context.Context, broker *node, topic *topic) error {
	if err := broker.end(ctx, syscall.SIGTERM); err != nil {
		return err
	}
	return c.rejoin(ctx, broker, topic)
}

// rejoin starts a broker, and waits until it is in sync on every partition of the topic.
func (c *cluster) rejoin(ctx context.Context, broker *node, topic *topic) error {
	if err := c.start(broker); err != nil {
		return err
	}
	return topic.awaitFullISR(ctx)
}

func killController(ctx context.Context, t *trial) error {
	victim, err := t.awaitWholeQuorum(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	if err := victim.end(ctx, syscall.SIGKILL); err != nil {
		return err
	}
	topic, err := t.createTopic(ctx, 1)
	if err != nil {
		return err
	}
	t.record(controllerOutage, time.Since(began).Seconds())
	if err := topic.writeToEach(ctx); err != nil {
		return err
	}
	if err := t.start(victim); err != nil {
		return err
	}
	if _, err := t.awaitWholeQuorum(ctx); err != nil {
		return err
	}
	return topic.verify(ctx)
}

// awaitWholeQuorum waits until every voter has caught up, and returns the active controller.
func (c *cluster) awaitWholeQuorum(ctx context.Context) (active *node, err error) {
	topic := kmsg.NewDescribeQuorumRequestTopic()
	topic.Topic = "__cluster_metadata"
	topic.Partitions = append(topic.Partitions, kmsg.NewDescribeQuorumRequestTopicPartition())
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = append(request.Topics, topic)
	err = retry(ctx, "every controller to catch up", func() error {
		response, err := request.RequestWith(ctx, c.connection(c.brokers[0]))
		if err != nil {
			return err
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return fmt.Errorf("DescribeQuorum lists no partition, with error code %d", response.ErrorCode)
		}
		quorum := response.Topics[0].Partitions[0]
		if err := kerr.ErrorForCode(quorum.ErrorCode); err != nil {
			return err
		}
		for _, voter := range quorum.CurrentVoters {
			if voter.LogEndOffset < quorum.HighWatermark {
				return fmt.Errorf("controller %d is at %d of %d", voter.ReplicaID, voter.LogEndOffset, quorum.HighWatermark)
			}
		}
		active, err = c.node(quorum.LeaderID)
		return err
	})
	return active, err
}
