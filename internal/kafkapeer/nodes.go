package kafkapeer

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/internal/devcluster"
)

// serverFlags are those of Kafka's start script.
var serverFlags = []string{
	"-server", "-Xms1G", "-Xmx1G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
	"-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
}

// Format formats the storage of the nodes that a devcluster.Layout has written.
func (k *Kafka) Format(ctx context.Context, nodes []devcluster.Node, clusterID string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.NumCPU())
	for _, node := range nodes {
		group.Go(func() error {
			_, err := k.Run(ctx, "kafka-storage", "format", "--cluster-id="+clusterID, "--config", node.ConfigFile)
			return err
		})
	}
	return group.Wait()
}

// Start launches a formatted node, and does not wait for it to be ready.
func (k *Kafka) Start(node devcluster.Node) (*devcluster.Process, error) {
	return devcluster.StartProcess(node, k.commandLine(serverFlags, "kafka.Kafka", node.ConfigFile))
}
