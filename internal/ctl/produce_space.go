package ctl

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/vfs"
)

// fullDiskOf describes a broker's full disk. It returns "" if there is none, or if the broker does not tell.
func fullDiskOf(ctx context.Context, client *kgo.Client, id int32) string {
	cluster, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, client)
	if err != nil {
		return ""
	}
	for _, b := range cluster.Brokers {
		if b.NodeID != id {
			continue
		}
		broker := dialerOf(ctx).Client(hostPort(b.Host, int(b.Port)))
		report, _ := peer.Ask(ctx, broker, health.Describe, health.Question{})
		broker.Close()
		for _, dir := range report.Space {
			if dir.Full {
				return fmt.Sprintf("the disk of its leader, broker %d, is full (%s has %v left, with a reserve of %v); see `kctl cluster health`",
					id, dir.Path, vfs.Bytes(dir.UsableBytes), vfs.Bytes(dir.ReserveBytes))
			}
		}
	}
	return ""
}
