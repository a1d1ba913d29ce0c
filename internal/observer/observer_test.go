package observer

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// controller is a scripted one.
type controller struct {
	fetch    func(wire.MetadataPosition) wire.MetadataEntries
	snapshot func(wire.SnapshotPosition) (wire.SnapshotChunk, error)
	// untilCurrent goes on past the first image, to the first that is said to be up to date.
	untilCurrent bool
	silence      *Silence
}

// follow runs an observer against c until it fails or first publishes.
func follow(t *testing.T, c controller) (*metadata.Image, error) {
	host, release, err := devcluster.ReserveHost()
	check(t, err)
	defer release()
	node := devcluster.Layout{Dir: t.TempDir(), Host: host, Controllers: 1}.Nodes()[0]
	cfg, err := node.Config()
	check(t, err)
	server, err := api.Listen(cfg, hclog.NewNullLogger(), api.Options{})
	check(t, err)
	defer server.Close()
	server.Serve(
		api.OwnRoute(wire.FetchMetadata, func(_ *api.Call, at wire.MetadataPosition) (wire.MetadataEntries, error) { return c.fetch(at), nil }).Needs(api.Open),
		api.OwnRoute(wire.FetchMetadataSnapshot, func(_ *api.Call, at wire.SnapshotPosition) (wire.SnapshotChunk, error) { return c.snapshot(at) }).Needs(api.Open),
	)
	quorum := peer.Dialer{}.Quorum([]string{node.Address})
	defer quorum.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	loader := NewLoader(func(*metadata.Image) bool {
		if !c.untilCurrent {
			cancel()
		}
		return true
	})
	err = Run(ctx, Options{Quorum: quorum, Loader: loader, Silence: c.silence, Logger: hclog.NewNullLogger(), OnFetched: func(time.Time) { cancel() }})
	return loader.Image(), err
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func needSnapshot(wire.MetadataPosition) wire.MetadataEntries {
	return wire.MetadataEntries{NeedSnapshot: true}
}

func TestInterruptedSnapshotIsFetchedAgain(t *testing.T) {
	var encoded bytes.Buffer
	check(t, metadata.Empty().Advance(42).WriteSnapshot(&encoded))
	data := encoded.Bytes()
	for _, interruption := range []error{kerr.SnapshotNotFound, kerr.UnknownServerError} {
		var calls atomic.Int32
		img, err := follow(t, controller{fetch: needSnapshot, snapshot: func(at wire.SnapshotPosition) (wire.SnapshotChunk, error) {
			if calls.Add(1) == 3 {
				return wire.SnapshotChunk{}, interruption
			}
			return wire.SnapshotChunk{Size: int64(len(data)), Data: data[at.Position:][:1]}, nil
		}})
		if err != nil || img.Offset() != 42 {
			t.Errorf("after %v: offset %d, error %v", interruption, img.Offset(), err)
		}
	}
}

func TestUnreadableLogIsFatal(t *testing.T) {
	garbage := []byte("from a later release")
	for name, c := range map[string]controller{
		"entry": {fetch: func(wire.MetadataPosition) wire.MetadataEntries {
			return wire.MetadataEntries{Entries: []wire.MetadataEntry{{Offset: 3, Data: garbage}}, NextOffset: 4}
		}},
		"snapshot": {fetch: needSnapshot, snapshot: func(wire.SnapshotPosition) (wire.SnapshotChunk, error) {
			return wire.SnapshotChunk{Size: int64(len(garbage)), Data: garbage}, nil
		}},
	} {
		if _, err := follow(t, c); !errors.Is(err, errUnreadable) {
			t.Errorf("an unreadable %s gave %v", name, err)
		}
	}
}

func TestR50ImageIsNotUpToDateBeforeTheEndOfTheLog(t *testing.T) {
	var encoded bytes.Buffer
	check(t, metadata.Empty().Advance(42).WriteSnapshot(&encoded))
	var asked atomic.Int64
	_, err := follow(t, controller{
		untilCurrent: true,
		fetch: func(at wire.MetadataPosition) wire.MetadataEntries {
			if asked.Store(at.Offset); at.Offset < 42 {
				return needSnapshot(at)
			}
			return wire.MetadataEntries{NextOffset: at.Offset + 1, More: at.Offset < 44}
		},
		snapshot: func(at wire.SnapshotPosition) (wire.SnapshotChunk, error) {
			return wire.SnapshotChunk{Size: int64(encoded.Len()), Data: encoded.Bytes()[at.Position:]}, nil
		},
	})
	if check(t, err); asked.Load() != 44 {
		t.Errorf("it was up to date after a fetch at offset %d, want 44", asked.Load())
	}
}

func TestSilentBrokersAreNoted(t *testing.T) {
	var silence Silence
	_, err := follow(t, controller{untilCurrent: true, silence: &silence, fetch: func(wire.MetadataPosition) wire.MetadataEntries {
		return wire.MetadataEntries{Silent: []int32{2}}
	}})
	if check(t, err); silence.heard.Load() == nil || !slices.Equal(silence.heard.Load().brokers, []int32{2}) {
		t.Errorf("noted %v", silence.heard.Load())
	}
}

func TestSilenceLapsesWithoutAController(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var silence Silence
		if silence.set([]int32{2}, time.Second); !slices.Equal(silence.Brokers(), []int32{2}) {
			t.Error("it does not hold broker 2 alone")
		}
		if time.Sleep(time.Second); silence.Brokers() != nil {
			t.Error("it has not lapsed")
		}
	})
}
