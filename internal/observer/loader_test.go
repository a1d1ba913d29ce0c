package observer

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/metadata"
)

// feed is a Loader, for a broker whose incarnation is uuid(2), and a note of each publication.
type feed struct {
	*Loader
	t         *testing.T
	published []string
}

func newFeed(t *testing.T) *feed {
	f := &feed{t: t}
	f.Loader = NewLoader(func(img *metadata.Image) bool { return img.Broker(1) != nil && img.Broker(1).Incarnation == uuid(2) }, f)
	return f
}

func (f *feed) Publish(img *metadata.Image, d metadata.Delta) {
	f.published = append(f.published, fmt.Sprintf("offset=%d reset=%v partitions=%d deleted=%d", img.Offset(), d.Reset, len(d.Partitions), len(d.DeletedTopics)))
}

func (f *feed) add(offset int64, records ...metadata.Record) {
	f.t.Helper()
	if err := f.Apply(offset, metadata.Entry{ID: uuid(int(offset)), Parent: f.Image().LastEntry(), Records: records}.Encode()); err != nil {
		f.t.Fatal(err)
	}
}

func (f *feed) restore(img *metadata.Image) {
	f.t.Helper()
	var snapshot bytes.Buffer
	check(f.t, img.WriteSnapshot(&snapshot))
	check(f.t, f.Restore(&snapshot))
}

func (f *feed) expect(want ...string) {
	f.t.Helper()
	f.published = nil
	if f.Loader.Publish(); !slices.Equal(f.published, want) {
		f.t.Errorf("published %q, want %q", f.published, want)
	}
}

func uuid(n int) metadata.UUID { return metadata.UUID{byte(n)} }

func partition(topic metadata.UUID, index int32) metadata.Record {
	one := []metadata.BrokerID{1}
	return metadata.SetPartition{Topic: topic, Index: index, State: metadata.Partition{Replicas: one, ISR: one, Leader: 1}}
}

func topicWith(id metadata.UUID, name string, partitions int32) []metadata.Record {
	records := []metadata.Record{metadata.CreateTopic{ID: id, Name: name}}
	for i := range partitions {
		records = append(records, partition(id, i))
	}
	return records
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func registered(n int) metadata.Record {
	return metadata.RegisterBroker{Broker: metadata.Broker{ID: 1, Epoch: metadata.BrokerEpoch(n), Incarnation: uuid(n)}}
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
	f.add(2, metadata.DeleteTopic{ID: uuid(1)})
	f.expect()

	f.add(3, partition(uuid(1), 0))
	f.restore(f.Image().Advance(20))
	f.add(20, partition(uuid(1), 1))
	f.expect("offset=21 reset=true partitions=0 deleted=0")
}

func TestLoaderMergesWhatItHasNotPublished(t *testing.T) {
	f := newFeed(t)
	f.add(1, append(topicWith(uuid(1), "t", 3), registered(2))...)
	f.expect("offset=2 reset=true partitions=0 deleted=0")
	f.add(2, partition(uuid(1), 0))
	f.add(3, metadata.DeleteTopic{ID: uuid(1)})
	f.add(4, topicWith(uuid(2), "t", 2)...)
	f.add(5, partition(uuid(2), 0))
	f.expect("offset=6 reset=false partitions=2 deleted=1")
}

func TestLoaderKeepsItsImageAfterBadInput(t *testing.T) {
	f := newFeed(t)
	f.add(1, registered(2))
	before := f.Image()
	wantError(t, f.Apply(2, []byte{9}), "metadata offset 2")
	wantError(t, f.Apply(2, metadata.Entry{Parent: before.LastEntry(), Records: []metadata.Record{metadata.DeleteTopic{}}}.Encode()), "no topic has ID")
	wantError(t, f.Restore(bytes.NewReader([]byte("<html>"))), `not "KTKS"`)
	if f.Image() != before {
		t.Error("the image changed")
	}
}
