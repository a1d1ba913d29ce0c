package main

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/kafkapeer"
)

// A contestant is a system that can be asked for by name.
type contestant struct {
	name    string
	install func(context.Context, *options) (system, error)
}

func (c contestant) String() string { return c.name }

var contestants = []contestant{
	{report.Kontiki, installKontiki},
	{"kafka", installKafka(nil)},
	// A buffer size of -1 lets the kernel grow it to megabytes; a stated one is capped by net.core.rmem_max.
	{"kafka-tuned", installKafka(map[string]string{
		"socket.send.buffer.bytes":            "-1",
		"socket.receive.buffer.bytes":         "-1",
		"replica.socket.receive.buffer.bytes": "-1",
		"num.network.threads":                 "1",
		"num.io.threads":                      "2",
	})},
}

// A system is all that differs between the contestants.
type system struct {
	name, description string
	properties        map[string]string
	// warmUpPerBroker is the least warm-up. A JVM's rate can lie flat for a while as it compiles.
	warmUpPerBroker time.Duration

	format func(ctx context.Context, layout devcluster.Layout, clusterID string) error
	start  func(devcluster.Node) (*devcluster.Process, error)
}

func installKontiki(_ context.Context, opts *options) (system, error) {
	programs := map[config.Role]string{config.RoleBroker: "kbroker", config.RoleController: "kcontroller"}
	for role, name := range programs {
		path, err := filepath.Abs(filepath.Join(opts.binDir, name))
		if err != nil {
			return system{}, err
		}
		if programs[role], err = exec.LookPath(path); err != nil {
			return system{}, fmt.Errorf("%w: run make build, or give -bin", err)
		}
	}
	return system{
		description: "Kontiki, with default settings",
		format: func(_ context.Context, layout devcluster.Layout, clusterID string) error {
			return layout.Format(clusterID)
		},
		start: func(node devcluster.Node) (*devcluster.Process, error) {
			argv := []string{programs[node.Role], node.ConfigFile}
			if opts.profileDir != "" && node.Role == config.RoleBroker && node.ID == profiledBroker && node.Properties[config.HTTPListener.Name] == "" {
				argv = append(argv, "--override", config.HTTPListener.Name+"="+profileAddress(node))
			}
			return devcluster.StartProcess(node, argv)
		},
	}, nil
}

func installKafka(properties map[string]string) func(context.Context, *options) (system, error) {
	return func(ctx context.Context, _ *options) (system, error) {
		kafka, err := kafkapeer.Fetch(ctx)
		if err != nil {
			return system{}, err
		}
		description := fmt.Sprintf("Apache Kafka %s on Java %s, with default settings", kafkapeer.Version, kafka.JavaVersion)
		joint := " but for"
		for _, name := range slices.Sorted(maps.Keys(properties)) {
			description += fmt.Sprintf("%s `%s=%s`", joint, name, properties[name])
			joint = ","
		}
		return system{
			description: description, properties: properties, warmUpPerBroker: 45 * time.Second,
			format: func(ctx context.Context, layout devcluster.Layout, clusterID string) error {
				return kafka.Format(ctx, layout.Nodes(), clusterID)
			},
			start: kafka.Start,
		}, nil
	}
}
