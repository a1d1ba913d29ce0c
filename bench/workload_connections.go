package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/bench/internal/host"
	"github.com/kontiki-log/kontiki/bench/internal/report"
)

const (
	idleConnections = 10_000
	// largeRequestBytes is far more than a connection may keep.
	largeRequestBytes = 128 << 10
)

var (
	connectionMemory = report.Figure{Name: "the broker's anonymous memory for each", Unit: "KiB", Limit: 16}
	socketMemory     = report.Figure{Name: "the kernel's memory for each socket", Unit: "KiB"}

	connectionsWorkload = &workload{
		name: "connections", title: "10,000 idle connections, each after two requests and a write of 128 KiB",
		figures: []report.Figure{connectionMemory, socketMemory},
		run:     runConnections, needs: formatted, alone: true, single: true, spoils: true,
	}
)

func runConnections(ctx context.Context, t *trial) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	if err := t.launchAndAwait(ctx); err != nil {
		return err
	}
	topic, err := t.readyTopic(ctx, 1)
	if err != nil {
		return err
	}
	broker := t.brokers[0]
	before, err := host.AnonymousBytes(broker.process.Pid())
	if err != nil {
		return err
	}
	conns := make([]*bareConn, min(scaled(t.opts, idleConnections), idleConnections))
	// Before any write, since the page cache takes slabs too.
	slabs, err := growthOf(host.SlabBytes, func() error { return topic.connectAll(ctx, broker, conns) })
	if err != nil {
		return err
	}
	buffers, err := growthOf(host.SocketBufferBytes, func() error {
		for i, conn := range conns {
			if _, err := conn.produce(topic.newBareWrite(0, int64(i), 1, largeRequestBytes)); err != nil {
				return err
			}
		}
		return sleep(ctx, scaled(t.opts, settleTime))
	})
	if err != nil {
		return err
	}
	after, err := host.AnonymousBytes(broker.process.Pid())
	if err != nil {
		return err
	}
	t.record(connectionMemory, float64(after-before)/1024/float64(len(conns)))
	t.record(socketMemory, float64(slabs+buffers)/1024/float64(2*len(conns))) // Both ends are on this machine.
	for i, conn := range conns {
		if _, err := conn.do(&kmsg.ApiVersionsRequest{}); err != nil {
			return fmt.Errorf("connection %d did not stay open: %w", i, err)
		}
	}
	return topic.verify(ctx)
}

// connectAll fills conns with connections that have asked what a client first asks.
func (t *topic) connectAll(ctx context.Context, broker *node, conns []*bareConn) (err error) {
	metadata := &kmsg.MetadataRequest{Version: 8, Topics: []kmsg.MetadataRequestTopic{{Topic: &t.name}}}
	for i := range conns {
		if conns[i], err = dialBare(ctx, broker); err != nil {
			return fmt.Errorf("connection %d: %w", i, err)
		}
		for _, request := range []kmsg.Request{&kmsg.ApiVersionsRequest{}, metadata} {
			if _, err := conns[i].do(request); err != nil {
				return fmt.Errorf("connection %d: %w", i, err)
			}
		}
	}
	return nil
}

func growthOf(measure func() (int64, error), work func() error) (int64, error) {
	before, err := measure()
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, err := measure()
	return after - before, err
}
