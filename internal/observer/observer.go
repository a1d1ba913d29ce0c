// Package observer is the broker's side of the metadata log: it long-polls the
// active controller for what has committed, and feeds it to a Loader.
//
// Everything happens on the goroutine that calls Run, the Loader's publishers
// included. So the offset of each fetch tells the controller what this broker has
// published, which controlled shutdown and admin replies wait for.
package observer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// patience is how long the quorum may be away before the log says so.
	patience   = 10 * time.Second
	retryDelay = 100 * time.Millisecond
	// silenceLife is for how many long polls the word on silent brokers is good.
	silenceLife = 2
)

// Sink is what Run uses of a *Loader.
type Sink interface {
	Image() *metadata.Image
	Apply(offset int64, data []byte) error
	Restore(snapshot io.Reader) error
	Publish()
}

// Options configure Run.
type Options struct {
	// Quorum's Hold is the length of a long poll.
	Quorum      *peer.Quorum
	Loader      Sink
	ClusterID   string
	BrokerID    metadata.BrokerID
	DirectoryID metadata.UUID
	Logger      hclog.Logger
	// OnFetched, if set, is told after each fetch that reached the end of the log by when the published image was up to date.
	OnFetched func(asOf time.Time)
	// Silence, if set, is kept up to date.
	Silence *Silence
}

// Run follows the metadata log, through any outage of the quorum. It returns nil
// when ctx ends, and an error if the log is one that this broker cannot follow.
func Run(ctx context.Context, o Options) error {
	f := follower{Options: o, next: o.Loader.Image().Offset()}
	for away := false; ; {
		err := f.step(ctx)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // The error is that of being stopped.
		case err == nil:
			if away {
				o.Logger.Info("following the metadata log again", "offset", f.next)
			}
			away = false
			if o.OnFetched != nil && !f.behind {
				o.OnFetched(f.asOf)
			}
			continue
		case fatal(err):
			return fmt.Errorf("cannot follow the metadata log: %w", err)
		case !away:
			o.Logger.Warn("cannot fetch metadata; serving from the last image meanwhile", "error", err)
			away = true
		}
		select {
		case <-time.After(retryDelay):
		case <-ctx.Done():
		}
	}
}

var errUnreadable = errors.New("this release cannot read it")

func fatal(err error) bool {
	return errors.Is(err, errUnreadable) || errors.Is(err, kerr.InconsistentClusterID) || errors.Is(err, kerr.OffsetOutOfRange)
}

type follower struct {
	Options
	// next may be past the Loader's image, since not every offset has an entry.
	next int64
	asOf time.Time
	// hadNews says that the last answer came early, and so left asOf behind.
	hadNews bool
	behind  bool
	silent  []int32
}

func (f *follower) step(ctx context.Context) error {
	asked, hold := time.Now(), f.Quorum.Hold
	if f.hadNews {
		hold /= 10
	}
	reply, err := ask(ctx, f.Quorum, wire.FetchMetadata, wire.MetadataPosition{
		ClusterID:     f.ClusterID,
		BrokerID:      int32(f.BrokerID),
		DirectoryID:   f.DirectoryID,
		Offset:        f.next,
		MaxWaitMillis: int32(hold.Milliseconds()),
		Silent:        f.silent,
	})
	if err != nil {
		return err
	}
	f.hadNews = reply.NeedSnapshot || reply.NextOffset != f.next || !slices.Equal(reply.Silent, f.silent)
	f.silent = reply.Silent
	// A snapshot, or a part of the log, may end before the entry that replaced this broker as a leader.
	f.behind = reply.NeedSnapshot || reply.More
	if f.asOf = asked; !f.hadNews {
		f.asOf = asked.Add(min(hold, time.Since(asked)))
	}
	if reply.NeedSnapshot {
		return f.restore(ctx)
	}
	for _, entry := range reply.Entries {
		if err := f.Loader.Apply(entry.Offset, entry.Data); err != nil {
			return fmt.Errorf("%w: %w", errUnreadable, err)
		}
	}
	f.Loader.Publish()
	f.next = reply.NextOffset
	if f.Silence != nil && !f.behind {
		f.Silence.set(f.silent, silenceLife*f.Quorum.Hold)
	}
	return nil
}

func ask[Q, A any](ctx context.Context, quorum *peer.Quorum, own wire.Own[Q, A], body Q) (A, error) {
	ctx, cancel := context.WithTimeout(ctx, quorum.Hold+patience)
	defer cancel()
	return peer.Ask(ctx, quorum, own, body)
}
