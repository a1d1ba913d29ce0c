package decide

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/tierapi"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestR44OnlyThePresentLeaderCommitsAndNoLateCommitUndoesAnything(t *testing.T) {
	c := newCluster(t, nil).start("", "", "")
	c.create(assigned("orders", []int32{1, 2, 3}))
	id := metadata.PartitionID{Topic: c.img.Topic("orders").ID}
	upload := func(leader metadata.BrokerID, base, end int64) tierapi.Commit {
		return tierapi.Commit{
			Leader: wire.Registration{ID: int32(leader), Epoch: c.epoch(leader)}, Topic: id.Topic, LeaderEpoch: c.img.Partition(id).LeaderEpoch,
			Base: base, Next: &metadata.Remote{Version: base + 1, Catalog: c.newID(), End: end},
		}
	}
	try := func(what string, commit tierapi.Commit, refusal error, start, end int64) {
		t.Helper()
		d := CommitRemote(c.img, commit)
		c.commit(d.Records)
		if got := c.img.Remote(id); !errors.Is(d.Err, refusal) || got.Start != start || got.End != end {
			t.Errorf("%s: got %v and %+v", what, d.Err, got)
		}
	}
	first, rival, second, late := upload(1, 0, 10), upload(1, 0, 15), upload(1, 1, 20), upload(1, 2, 30)
	deletion := first
	deletion.Next, deletion.Start = nil, 5
	try("a follower", upload(2, 0, 10), kerr.FencedLeaderEpoch, 0, 0)
	try("the leader", first, nil, 0, 10)
	try("a repeat", first, nil, 0, 10)
	try("another of that version", rival, kerr.InvalidUpdateVersion, 0, 10)
	try("a deletion", deletion, nil, 5, 10)
	try("an upload that has not seen it", second, nil, 5, 20)
	try("a late repeat", first, kerr.InvalidUpdateVersion, 5, 20)
	c.fence(1)
	try("a deposed leader", late, kerr.FencedLeaderEpoch, 5, 20)
	try("its successor", upload(2, 2, 25), nil, 5, 25)

	c.commit([]metadata.Record{metadata.DeleteTopic{ID: id.Topic}})
	try("a deleted topic", late, kerr.UnknownTopicOrPartition, 0, 0)
}
