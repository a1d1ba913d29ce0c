package rig

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/devcluster"
)

// AwaitFullISRs waits until every broker says that the topics' replicas are all in sync, under their preferred leaders.
func (c *Cluster) AwaitFullISRs(topics ...string) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
	defer cancel()
	for _, id := range c.BrokerIDs() {
		client := c.Security.Dialer(devcluster.Admin).Client(c.Node(id).Address)
		defer client.Close()
		Eventually(c.t, fmt.Sprintf("broker %d to see full ISRs under their preferred leaders", id), func() error {
			req := kmsg.NewPtrMetadataRequest()
			for _, topic := range topics {
				req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
			}
			resp, err := client.Do(ctx, req)
			if err != nil {
				return err
			}
			return checkFullISRs(resp.(*kmsg.MetadataResponse))
		})
	}
}

func checkFullISRs(view *kmsg.MetadataResponse) error {
	for _, topic := range view.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return fmt.Errorf("%s: %w", *topic.Topic, err)
		}
		for _, p := range topic.Partitions {
			if len(p.ISR) < len(p.Replicas) || p.Leader != p.Replicas[0] {
				return fmt.Errorf("%s-%d has leader %d and ISR %v", *topic.Topic, p.Partition, p.Leader, p.ISR)
			}
		}
	}
	return nil
}
