package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/seaweed"
)

const backfillLimit = 50 << 20 // bytes a second

var (
	downloadTail      = tailFiguresOf("a plain download that the broker has no part in", 0)
	backfillTail      = tailFiguresOf("flat out", 2)
	backfillTailAhead = tailFiguresOf("with priority, flat out", 2)
	limitedTailAhead  = tailFiguresOf(fmt.Sprintf("with priority, limited to %d MiB/s", backfillLimit>>20), 2)

	backfillWorkload = &workload{
		name: "backfill", title: "500 records a second, beside a consumer of 1 GiB that is only on an S3 server",
		figures: append(listTails(usualTail, downloadTail, backfillTail), listTails(usualTailAhead, backfillTailAhead, limitedTailAhead)...),
		run:     onS3(shapes[1], runBackfill), needs: absent, alone: true, single: true,
	}
)

func runBackfill(ctx context.Context, t *trial, s3 *seaweed.Server) error {
	old, err := t.writeRemoteLog(ctx)
	if err != nil {
		return err
	}
	if err := old.verify(ctx); err != nil {
		return err
	}
	usual, err := t.recordTail(ctx, usualTail)
	if err != nil {
		return err
	}
	if err := t.recordTailBeside(ctx, usual, downloadTail, downloadRepeatedly(s3)); err != nil {
		return err
	}
	backfill := old.pass().repeatedly(func() error { return nil })
	if err := t.recordTailBeside(ctx, usual, backfillTail, backfill); err != nil {
		return err
	}
	return t.aheadOfNeighbours(ctx, func(usual float64) error {
		if err := t.recordTailBeside(ctx, usual, backfillTailAhead, backfill); err != nil {
			return err
		}
		limit := kadm.AlterConfig{Name: config.RemoteFetchRate.Name, Value: new(fmt.Sprint(backfillLimit))}
		if err := altered(kadm.NewClient(t.admin).AlterBrokerConfigs(ctx, []kadm.AlterConfig{limit})); err != nil {
			return err
		}
		return t.recordTailBeside(ctx, usual, limitedTailAhead, backfill)
	})
}

func downloadRepeatedly(s3 *seaweed.Server) neighbour {
	return func(ctx context.Context) (total transfer, err error) {
		for ctx.Err() == nil {
			moved, err := downloadSegments(context.WithoutCancel(ctx), s3)
			if err != nil {
				return total, err
			}
			total.bytes, total.took = total.bytes+moved.bytes, total.took+moved.took
		}
		return total, nil
	}
}
