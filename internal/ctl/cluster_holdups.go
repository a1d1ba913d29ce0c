package ctl

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/health"
)

// findHoldups asks the coordinators about the open transactions that the brokers reported, and lists them oldest first.
func (s *clusterSurvey) findHoldups(ctx context.Context) {
	conn := connection{timeout: max(s.patience, minTimeout)}
	open := make(openWrites)
	var producers []int64
	for _, b := range s.Brokers {
		for _, t := range b.Report.Transactions {
			s.Holdups = append(s.Holdups, health.Holdup{OpenTransaction: t, Broker: b.ID})
			open[writeOf(t)] = kmsg.DescribeProducersResponseTopicPartitionActiveProducer{ProducerEpoch: int32(t.ProducerEpoch)}
			producers = append(producers, t.ProducerID)
		}
		if b.Failure == "" {
			conn.bootstrap = append(conn.bootstrap, b.Address)
		}
	}
	if len(open) == 0 {
		return
	}
	slices.SortStableFunc(s.Holdups, func(a, b health.Holdup) int { return cmp.Compare(b.AgeMillis, a.AgeMillis) })
	_ = conn.withAdmin(ctx, func(ctx context.Context, a admin) error { // Without an answer, they stay unjudged.
		s.Holdups = a.attribute(ctx, open, producers, conn.timeout).judge(s.Holdups)
		return nil
	})
}

func writeOf(t health.OpenTransaction) openWrite {
	return openWrite{topicPartition{t.Topic, t.Partition}, t.ProducerID, t.FirstOffset}
}

// judge gives each holdup its fate, and drops those that have ended meanwhile.
func (s txnSurvey) judge(holdups []health.Holdup) (open []health.Holdup) {
	fates := map[string]health.Fate{txnOngoing: health.Running, txnHanging: health.Hangs,
		txnCommitting: health.Ending, txnAborting: health.Ending, txnFencing: health.Ending}
	claims := make(map[openWrite]*transaction)
	for _, t := range slices.Concat(s.known, s.stray) {
		for _, p := range t.Partitions {
			if p.FirstOffset != nil {
				claims[openWrite{p.topicPartition, t.ProducerID, *p.FirstOffset}] = t
			}
		}
	}
	for _, h := range holdups {
		if t := claims[writeOf(h.OpenTransaction)]; t != nil {
			h.Fate, h.ID = fates[t.State], *cmp.Or(t.ID, new(""))
		} else if s.incomplete == nil {
			continue
		}
		open = append(open, h)
	}
	return open
}
