package tier

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/objects"
	"github.com/kontiki-log/kontiki/internal/tierapi"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience only turns a hang into a failure.
const patience = time.Minute

var errInjected = errors.New("injected")

type tester interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A bucket is a store in memory, whose calls fail when fault says so.
type bucket struct {
	mu      sync.Mutex
	objects map[string][]byte
	gets    int
	fault   func(call, name string) error
}

func (b *bucket) enter(call, name string) error {
	b.mu.Lock()
	fault := b.fault
	b.mu.Unlock()
	if fault != nil {
		return fault(call, name)
	}
	return nil
}

func (b *bucket) fail(fault func(call, name string) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fault = fault
}

// Put leaves what it has read even if it fails, as a store does whose reply is lost.
func (b *bucket) Put(_ context.Context, name string, size int64, r io.Reader) error {
	data, err := io.ReadAll(r)
	b.mu.Lock()
	if _, taken := b.objects[name]; taken || err == nil && int64(len(data)) != size {
		panic("a second or a misstated upload of " + name)
	}
	b.objects[name] = data
	b.mu.Unlock()
	return errors.Join(err, b.enter("put", name))
}

func (b *bucket) Get(_ context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	if err := b.enter("get", name); err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	data, ok := b.objects[name]
	if b.gets++; !ok {
		return nil, objects.ErrMissing
	}
	if length < 0 {
		length = int64(len(data))
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(data), offset, length)), nil
}

func (b *bucket) List(_ context.Context, folder string) (names []string, _ error) {
	for _, name := range b.names("") {
		if rest, ok := strings.CutPrefix(name, folder); ok {
			names = append(names, folder+strings.SplitAfter(rest, "/")[0])
		}
	}
	return slices.Compact(names), b.enter("list", folder)
}

func (b *bucket) Delete(_ context.Context, names ...string) error {
	if err := b.enter("delete", names[0]); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, name := range names {
		delete(b.objects, name)
	}
	return nil
}

func (b *bucket) names(suffix string) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b.objects)), func(name string) bool { return !strings.HasSuffix(name, suffix) })
}

// A rig is one partition whose passes the test runs, and a controller that it can fail.
type rig struct {
	*Partition
	t        tester
	bucket   *bucket
	logs     *logstore.Store
	settings config.Topic
	remote   metadata.Remote
	restored bool
	// lostRequests and lostReplies are how many commits are yet to fail, without and with effect.
	lostRequests, lostReplies int
}

func newRig(t tester, segmentBytes int64) *rig {
	r := &rig{t: t, bucket: &bucket{objects: map[string][]byte{}}, settings: config.DefaultTopic()}
	r.settings.Tiered, r.settings.SegmentBytes, r.settings.SegmentAge, r.settings.RetentionAge = true, segmentBytes, 1<<62, -1
	dir := must(os.MkdirTemp("", "tier"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	r.logs = must(logstore.Open(logstore.Options{FS: must(faultfs.New(dir)), Dirs: []string{dir}}))
	c := must(config.Parse(map[string]string{
		"process.roles": "broker", "node.id": "1", "controller.quorum.voters": "9@localhost:9", "controller.listener.names": "CONTROLLER",
		"kontiki.remote.cache.bytes": "33554432", "remote.log.manager.task.retry.backoff.ms": "3600000", "remote.log.manager.task.retry.backoff.max.ms": "3600000",
	}, config.RoleBroker))
	s := New(Options{Config: c, ClusterID: "cluster", Controller: r, Logger: hclog.NewNullLogger()})
	s.store = newStore(r.bucket, patience)
	t.Cleanup(func() {
		s.Close()
		r.ok(r.logs.Close(0))
	})
	r.Partition = s.Lead(r.newLog("orders"), 0, r.stateNow())
	return r
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}

func (r *rig) newLog(name string) *logstore.Log {
	return must(r.logs.Create(logstore.ID{Name: name, Partition: metadata.PartitionID{Topic: metadata.NewUUID()}}, r.settings))
}

func (r *rig) stateNow() *State {
	return &State{r.remote, new(r.settings), r.settings.Tiered, r.restored && r.remote.Version == 0}
}

func (r *rig) publish() { r.Update(r.stateNow()) }

// Do is the controller.
func (r *rig) Do(_ context.Context, req kmsg.Request) (kmsg.Response, error) {
	own := req.(*wire.OwnRequest[tierapi.Commit, struct{}])
	if r.lostRequests > 0 {
		r.lostRequests--
		return nil, errInjected
	}
	if own.Body.Next != nil {
		r.remote = *own.Body.Next
	}
	r.remote.Start = max(r.remote.Start, own.Body.Start)
	if r.lostReplies > 0 {
		r.lostReplies--
		return nil, errInjected
	}
	r.publish()
	return own.Reply(struct{}{}, nil), nil
}

// elect begins the next leader epoch, and returns the partition as its predecessor has it.
func (r *rig) elect() (deposed *Partition) {
	deposed, r.Partition = r.Partition, r.s.Lead(r.log, r.epoch+1, r.stateNow())
	return deposed
}

// fill commits n batches of one record each, whose time is its offset.
func (r *rig) fill(n, valueBytes int) {
	for range n {
		value := bytes.Repeat([]byte{byte(r.log.End())}, valueBytes)
		must(r.log.Append(batch.Build(batch.BuildOptions{}, batch.Record{Timestamp: int64(r.log.End()), Value: value}), 0, r.epoch, time.Now()))
	}
	r.log.SetHighWatermark(r.log.End())
}

// offload uploads all that is final, and takes it off the disk.
func (r *rig) offload() {
	r.t.Helper()
	for r.uploadPass(); r.uploadFailure == nil && r.log.HasFinal(logstore.Offset(r.remote.Next())); {
		r.uploadPass()
	}
	r.ok(r.uploadFailure)
	r.ok(r.log.AdvanceStart(logstore.Offset(r.remote.End)))
}

// read waits for what a fetch would be given.
func (r *rig) read(from logstore.Offset, maxBytes int) ([]byte, []logstore.AbortedTransaction, error) {
	woken := make(waker, 1)
	for {
		got, err := r.Read(Wanted{From: from, UpTo: r.log.End(), MaxBytes: maxBytes, AtLeastOne: true, Aborts: true, Waiter: woken})
		if err != nil {
			return nil, nil, err
		}
		if got.Length > 0 {
			defer got.Release()
			return must(io.ReadAll(io.NewSectionReader(got.Source, got.Offset, int64(got.Length)))), got.Aborted, nil
		}
		select {
		case <-woken:
		case <-time.After(patience):
			r.t.Fatalf("a read of offset %d was never woken", from)
		}
	}
}

// wantFilled reads what fill wrote from one offset and below another.
func (r *rig) wantFilled(from, to logstore.Offset) {
	r.t.Helper()
	for from < to {
		data, _, err := r.read(from, blockBytes)
		r.ok(err)
		for b := batch.Batch(data); len(b) > 0; b, from = b[b.Size():], from+1 {
			if b.BaseOffset() != int64(from) || b.MaxTimestamp() != int64(from) || b[:b.Size()].CheckCRC() != nil {
				r.t.Fatalf("offset %d reads as %d, or is garbled", from, b.BaseOffset())
			}
		}
	}
}

func (r *rig) wantObjects(segments, catalogs int) {
	r.t.Helper()
	if names := r.bucket.names(""); len(names) != 3*segments+catalogs || len(r.bucket.names(catalogSuffix)) != catalogs {
		r.t.Fatalf("want %d segments and %d catalogs, got:\n%s", segments, catalogs, strings.Join(names, "\n"))
	}
}

func (r *rig) wantRemote(start, end int64) {
	r.t.Helper()
	if r.remote.Start != start || r.remote.End != end {
		r.t.Fatalf("the store has the offsets from %d and below %d, want %d and %d", r.remote.Start, r.remote.End, start, end)
	}
}
