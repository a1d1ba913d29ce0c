package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/internal/seaweed"
)

const (
	remoteBytes, remoteSegmentBytes int64 = 1 << 30, 64 << 20

	remoteReadTrials = 3
)

var (
	downloadRate    = report.Figure{Name: "rate of a plain download", Unit: "MiB/s", HigherIsBetter: true}
	remoteReadRate  = report.Figure{Name: "rate of the consumer", Unit: "MiB/s", HigherIsBetter: true}
	remoteReadShare = report.Figure{Name: "that over the download's", HigherIsBetter: true, Limit: 0.7}

	remoteReadWorkload = &workload{
		name: "remote-read", title: "1 GiB from an S3 server to one consumer, with nothing in the broker's cache",
		figures: []report.Figure{downloadRate, remoteReadRate, remoteReadShare},
		run:     onS3(shapes[1], runRemoteRead), needs: absent, alone: true, single: true,
	}
)

// A remoteLog is an archive of one partition on one broker, whose disk has nothing below end.
type remoteLog struct {
	archive
	end int64
}

func (t *trial) writeRemoteLog(ctx context.Context) (old remoteLog, err error) {
	if old.archive, err = t.writeArchive(ctx, 1, scaled(t.opts, remoteBytes), scaled(t.opts, remoteSegmentBytes)); err != nil {
		return old, err
	}
	if err := old.tier(ctx, 1); err != nil {
		return old, err
	}
	statuses, err := old.awaitUploads(ctx)
	if err != nil {
		return old, err
	}
	old.end = statuses[0].LocalStart
	if old.end != statuses[0].RemoteEnd {
		return old, fmt.Errorf("the disk and the store do not meet: %+v", statuses[0])
	}
	return old, nil
}

func (l remoteLog) pass() pass { return pass{l.cluster.brokers[0].Address, l.name, l.end} }

// emptyCache restarts the broker.
func (l remoteLog) emptyCache(ctx context.Context) error {
	broker := l.cluster.brokers[0]
	if err := broker.end(ctx, syscall.SIGKILL); err != nil {
		return err
	}
	if err := l.cluster.rejoin(ctx, broker, l.topic); err != nil {
		return err
	}
	_, err := l.awaitUploads(ctx)
	return err
}

func runRemoteRead(ctx context.Context, t *trial, s3 *seaweed.Server) error {
	old, err := t.writeRemoteLog(ctx)
	if err != nil {
		return err
	}
	// The server's first answers are its slowest, which would flatter the consumer.
	if _, err := downloadSegments(ctx, s3); err != nil {
		return err
	}
	for range remoteReadTrials {
		downloaded, err := downloadSegments(ctx, s3)
		if err != nil {
			return err
		}
		if err := old.emptyCache(ctx); err != nil {
			return err
		}
		consumed, err := old.pass().read(ctx)
		if err != nil {
			return err
		}
		if consumed.bytes < downloaded.bytes {
			return fmt.Errorf("the store has %d bytes of segments, but the consumer got %d", downloaded.bytes, consumed.bytes)
		}
		t.record(downloadRate, downloaded.mebibytesPerSecond())
		t.record(remoteReadRate, consumed.mebibytesPerSecond())
		t.record(remoteReadShare, consumed.mebibytesPerSecond()/downloaded.mebibytesPerSecond())
	}
	return old.verify(ctx)
}

// downloadSegments gets each segment in the bucket with one GET, one after another, and throws it away.
func downloadSegments(ctx context.Context, s3 *seaweed.Server) (moved transfer, err error) {
	stored, err := s3.Objects(ctx)
	if err != nil {
		return moved, err
	}
	// The wrapper keeps io.Discard from reading with its own buffer of 8 KiB.
	sink, buffer := struct{ io.Writer }{io.Discard}, make([]byte, 1<<20)
	began := time.Now()
	for _, object := range stored {
		if !strings.HasSuffix(object.Name, ".log") {
			continue
		}
		body, err := s3.Open(ctx, object.Name)
		if err != nil {
			return moved, err
		}
		bytes, err := io.CopyBuffer(sink, body, buffer)
		if err := errors.Join(err, body.Close()); err != nil {
			return moved, fmt.Errorf("downloading %s: %w", object.Name, err)
		}
		moved.bytes += bytes
	}
	if moved.bytes == 0 {
		return moved, fmt.Errorf("none of the %d objects in the bucket is a segment", len(stored))
	}
	moved.took = time.Since(began)
	return moved, nil
}
