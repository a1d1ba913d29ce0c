package ctl

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/console"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/wire"
)

func (c *consoleCluster) Traffic(ctx context.Context) (console.Traffic, error) {
	return using(ctx, &c.admins, func(ctx context.Context, a admin) (_ console.Traffic, denial error) {
		cluster, err := kmsg.NewPtrDescribeClusterRequest().RequestWith(ctx, a.raw)
		if err != nil {
			return nil, err
		}
		if err := wire.ErrorFor(cluster.ErrorCode, cluster.ErrorMessage); err != nil {
			return nil, err
		}
		counts, survey := console.Traffic{}, clusterSurvey{patience: c.conn.patience()}
		var mu sync.Mutex
		var asking sync.WaitGroup
		for _, b := range cluster.Brokers {
			asking.Go(func() {
				report, err := survey.ask(ctx, hostPort(b.Host, int(b.Port)), health.Question{Traffic: true})
				mu.Lock()
				defer mu.Unlock()
				if counts[b.NodeID] = nil; isDenial(err) {
					denial = err
				} else if err == nil && report.Status.NodeID == b.NodeID && report.Status.ClusterID == cluster.ClusterID {
					counts[b.NodeID] = report.Traffic
				}
			})
		}
		asking.Wait()
		return counts, denial
	})
}
