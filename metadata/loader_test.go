package metadata

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
)

// feed is a Loader, for a broker whose incarnation is uuid(2), and a note of each publication.
type feed struct {
	*Loader
	t         *testing.T
	published []string
}

func newFeed(t *testing.T) *feed {
	f := &feed{t: t}
	f.Loader = NewLoader(func(img *Image) bool { return img.Broker(1) != nil && img.Broker(1).Incarnation == uuid(2) }, f)
	return f
}

func (f *feed) Publish(img *Image, d Delta) {
	f.published = append(f.published, fmt.Sprintf("offset=%d reset=%v partitions=%d deleted=%d", img.Offset(), d.Reset, len(d.Partitions), len(d.DeletedTopics)))
}

func (f *feed) add(offset int64, records ...Record) {
	f.t.Helper()
	if err := f.Apply(offset, Entry{ID: uuid(int(offset)), Parent: f.Image().LastEntry(), Records: records}.Encode()); err != nil {
		f.t.Fatal(err)
	}
}

func (f *feed) restore(img *Image) {
	f.t.Helper()
	if err := f.Restore(bytes.NewReader(snapshotOf(f.t, img))); err != nil {
		f.t.Fatal(err)
	}
}

func (f *feed) expect(want ...string) {
	f.t.Helper()
	f.published = nil
	if f.Loader.Publish(); !slices.Equal(f.published, want) {
		f.t.Errorf("published %q, want %q", f.published, want)
	}
}

func registered(n int) Record {
	return RegisterBroker{Broker{ID: 1, Epoch: BrokerEpoch(n), Incarnation: uuid(n)}}
}

func TestR13NothingIsPublishedBeforeOwnRegistration(t *testing.T) {
	f := newFeed(t)
	f.expect()
	f.add(1, registered(1))
	f.add(2, topicWith(uuid(1), "t", 3)...)
	f.expect()
	f.add(5, registered(2))
	f.expect("offset=6 reset=true partitions=0 deleted=0")
	f.expect()

	// A broker must hear of its successor, so that it can stop.
	f.add(6, registered(3))
	f.expect("offset=7 reset=false partitions=0 deleted=0")
}

func TestR13AnOlderImageIsNeverPublished(t *testing.T) {
	f := newFeed(t)
	f.add(1, registered(2))
	old := f.Image()
	f.add(2, topicWith(uuid(1), "t", 3)...)
	f.expect("offset=3 reset=true partitions=0 deleted=0")

	f.restore(old)
	f.add(2, DeleteTopic{uuid(1)})
	f.expect()

	f.add(3, SetPartition{uuid(1), 0, healthy()})
	f.restore(f.Image().Advance(20))
	f.add(20, SetPartition{uuid(1), 1, healthy()})
	f.expect("offset=21 reset=true partitions=0 deleted=0")
}

func TestLoaderMergesWhatItHasNotPublished(t *testing.T) {
	f := newFeed(t)
	f.add(1, append(topicWith(uuid(1), "t", 3), registered(2))...)
	f.expect("offset=2 reset=true partitions=0 deleted=0")
	f.add(2, SetPartition{uuid(1), 0, healthy()})
	f.add(3, DeleteTopic{uuid(1)})
	f.add(4, topicWith(uuid(2), "t", 2)...)
	f.add(5, SetPartition{uuid(2), 0, healthy()})
	f.expect("offset=6 reset=false partitions=2 deleted=1")
}

func TestLoaderKeepsItsImageAfterBadInput(t *testing.T) {
	f := newFeed(t)
	f.add(1, registered(2))
	before := f.Image()
	wantError(t, f.Apply(2, []byte{9}), "metadata offset 2")
	wantError(t, f.Apply(2, Entry{Parent: before.LastEntry(), Records: []Record{DeleteTopic{}}}.Encode()), "no topic has ID")
	wantError(t, f.Restore(bytes.NewReader([]byte("<html>"))), `not "KTKS"`)
	if f.Image() != before {
		t.Error("the image changed")
	}
}
