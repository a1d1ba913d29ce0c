package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/internal/devcluster"
)

// bystanders is how many other users have ACLs, so that the authorizer has some to search.
const bystanders = 100

var (
	securedWritesRate = report.Figure{Name: "writes a second", HigherIsBetter: true}
	securedWritesCPU  = report.Figure{Name: "brokers' CPU a write", Unit: "µs", Target: 2}
	securedBulkRate   = report.Figure{Name: "rate", Unit: "MiB/s", HigherIsBetter: true}
	securedBulkCPU    = report.Figure{Name: "brokers' CPU", Unit: "s/GiB", Target: 2}

	securedWritesWorkload       = secured(writesWorkload("tls-writes", securedWritesRate, securedWritesCPU))
	securedSmallBatchesWorkload = secured(bulkWorkload("tls-bulk-16k", smallBatchesWorkload.title, 16<<10, securedBulkRate, securedBulkCPU))
	securedLargeBatchesWorkload = secured(bulkWorkload("tls-bulk-1m", largeBatchesWorkload.title, largeBatchBytes, securedBulkRate, securedBulkCPU))
)

func secured(w *workload) *workload {
	w.secured = true
	return w
}

// grantRights lets the measured clients, who are no super users, write and read the benchmark's topics.
func (c *cluster) grantRights(ctx context.Context) error {
	if c.layout.Security == nil {
		return nil
	}
	var acls []kmsg.CreateACLsRequestCreation
	allow := func(user, prefix string) {
		acls = append(acls, devcluster.Allow(user, kmsg.ACLResourceTypeTopic, prefix, kmsg.ACLOperationRead, kmsg.ACLOperationWrite)...)
	}
	allow(devcluster.Alice, topicPrefix)
	for i := range bystanders {
		allow(fmt.Sprint("user", i), fmt.Sprintf("team%d.", i))
	}
	return retry(ctx, "the brokers to have the ACLs", func() error { return c.layout.Grant(ctx, acls) })
}
