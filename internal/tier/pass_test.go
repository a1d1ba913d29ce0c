package tier

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// A segment of tenBatches holds ten that have values of smallValue.
const smallValue, tenBatches = 30, 1000

func TestR42OnlyWhatIsClosedCommittedAndDecidedIsUploaded(t *testing.T) {
	r := newRig(t, tenBatches)
	r.fill(15, smallValue)
	open := batch.Build(batch.BuildOptions{ProducerID: 7, Transactional: true}, batch.Record{Timestamp: 15, Value: make([]byte, smallValue)})
	must(r.log.Append(open, 0, 0, time.Now()))
	r.fill(20, smallValue)
	r.log.SetHighWatermark(9)
	r.uploadPass()
	r.wantObjects(0, 0)

	r.log.SetHighWatermark(r.log.End())
	r.uploadPass()
	r.wantRemote(0, 10)

	must(r.log.AppendMarker(batch.Marker{ProducerID: 7}, 0, 0, time.Now()))
	r.log.SetHighWatermark(r.log.End())
	r.offload()
	r.wantRemote(0, 30)
	r.wantObjects(3, 1)
	// The marker is in a segment that is still open.
	if _, aborted, err := r.read(10, blockBytes); err != nil || len(aborted) != 1 || aborted[0] != (logstore.AbortedTransaction{ProducerID: 7, First: 15}) {
		t.Errorf("got the aborts %v, %v", aborted, err)
	}
}

func TestR43AFailureAtAnyCallCommitsNothingPartialAndLeavesNoOrphan(t *testing.T) {
	for failing := 0; ; failing++ {
		r := newRig(t, tenBatches)
		r.fill(15, smallValue)
		r.uploadPass()
		r.fill(20, smallValue)
		calls := 0
		r.bucket.fail(func(string, string) error {
			if calls++; calls > failing {
				return errInjected
			}
			return nil
		})
		r.uploadPass()
		if status, _ := r.status(); (calls > failing) != strings.Contains(status.Failure, "injected") {
			t.Errorf("with call %d of %d failing, the status says %q", failing, calls, status.Failure)
		}
		r.bucket.fail(nil)
		r.wantFilled(0, logstore.Offset(r.remote.End))

		if failing%2 == 0 {
			r.elect().Resign()
		}
		r.offload()
		r.wantObjects(3, 1)
		r.wantFilled(0, 30)
		if calls <= failing {
			return
		}
	}
}

func TestR43NothingIsDeletedWhileACommitsOutcomeIsUnknown(t *testing.T) {
	for _, tookEffect := range []bool{false, true} {
		r := newRig(t, tenBatches)
		r.fill(15, smallValue)
		r.offload()
		r.fill(10, smallValue)
		r.settings.RetentionBytes = tenBatches
		r.publish()
		if r.lostRequests = 2; tookEffect {
			r.lostRequests, r.lostReplies = 0, 2
		}
		r.uploadPass()
		r.collectAt = time.Time{}
		r.upkeepPass()
		r.wantObjects(2, 2)

		r.upkeepPass()
		r.wantRemote(10, 20)
		r.wantObjects(1, 1)
		r.wantFilled(10, 20)
	}
}

func TestR44ADeposedLeaderCollectsNothingOfItsSuccessors(t *testing.T) {
	r := newRig(t, tenBatches)
	r.fill(15, smallValue)
	r.offload()
	deposed := r.elect()
	r.fill(10, smallValue)
	r.bucket.fail(func(call, _ string) error { return map[string]error{"delete": errInjected}[call] })
	r.offload()
	r.bucket.fail(nil)
	deposed.collectAt = time.Time{}
	r.ok(deposed.tidy())
	r.wantObjects(2, 2)
	r.wantFilled(0, 20)
}

func TestR44ALogContinuesOnlyTheHistoryThatWasTiered(t *testing.T) {
	r := newRig(t, tenBatches)
	r.fill(5, smallValue)
	r.elect()
	r.fill(10, smallValue)
	r.uploadPass()
	for name, c := range map[string]struct {
		epochs    string // of each offset
		continues bool
	}{
		"the same":        {"0000011111", true},
		"a later tail":    {"00000111112222", true},
		"shorter":         {"000001111", false},
		"an older branch": {"000000000000", false},
		"a newer branch":  {"000002222222", false},
	} {
		log := r.newLog(strings.ReplaceAll(name, " ", "-"))
		for _, epoch := range c.epochs {
			must(log.Append(batch.Build(batch.BuildOptions{}, batch.Record{}), 0, metadata.LeaderEpoch(epoch-'0'), time.Now()))
		}
		if Continues(log, r.remote) != c.continues {
			t.Errorf("%s: want %v", name, c.continues)
		}
	}
}

func TestRetentionCountsBothPartsAndSparesHeldTopics(t *testing.T) {
	r := newRig(t, tenBatches)
	r.fill(55, smallValue)
	r.offload()
	r.settings.RetentionBytes, r.settings.Held = r.remote.Bytes*3/5, true
	r.publish()
	r.upkeepPass()
	r.wantRemote(0, 50)

	r.settings.Held = false
	r.publish()
	r.upkeepPass()
	r.wantRemote(20, 50)
	r.wantObjects(3, 1)

	r.settings.RetentionAge = time.Hour
	r.publish()
	r.upkeepPass()
	r.wantRemote(50, 50)
	r.wantObjects(0, 0)
	r.fill(10, smallValue)
	r.settings.RetentionAge = -1
	r.publish()
	r.offload()
	r.wantRemote(50, 60)
}

func TestDeletionNeedsNoStoreAndOutlastsALostCatalog(t *testing.T) {
	r := newRig(t, tenBatches)
	r.fill(35, smallValue)
	r.offload()
	r.bucket.fail(func(string, string) error { return errInjected })
	r.ok(r.DeleteBefore(t.Context(), 15))
	r.bucket.fail(nil)
	r.upkeepPass()
	r.wantRemote(15, 30)
	r.wantObjects(2, 1)

	r.ok(r.bucket.Delete(t.Context(), r.bucket.names(catalogSuffix)...))
	r.elect()
	r.upkeepPass()
	if r.wantObjects(2, 0); !isLoss(r.upkeepFailure) {
		t.Errorf("without its catalog, upkeep says %v", r.upkeepFailure)
	}
	r.ok(r.DeleteBefore(t.Context(), 30))
	r.upkeepPass()
	r.wantObjects(0, 0)
}

func TestTurningItOffKeepsWhatIsLocal(t *testing.T) {
	r := newRig(t, tenBatches)
	r.fill(35, smallValue)
	r.uploadPass()
	r.ok(r.log.AdvanceStart(10))
	r.settings.Tiered = false
	r.publish()
	r.upkeepPass()
	r.wantObjects(0, 0)
	if state := r.stateNow(); state.InUse() || state.First(r.log.Start()) != 10 {
		t.Errorf("got %+v", state.Remote)
	}
}

func TestRecordsLostBeforeTheirUploadAreAnErrorAndNoGap(t *testing.T) {
	r := newRig(t, tenBatches)
	r.fill(15, smallValue)
	r.offload()
	r.fill(20, smallValue)
	r.ok(r.log.AdvanceStart(20))
	if _, _, err := r.read(10, blockBytes); err == nil || !strings.Contains(err.Error(), "neither in the remote store nor") {
		t.Errorf("got %v", err)
	}
	r.uploadPass()
	if r.wantRemote(0, 10); r.uploadFailure == nil || !strings.Contains(r.uploadFailure.Error(), "trim the topic to offset 20") {
		t.Errorf("the upload says %v", r.uploadFailure)
	}
	r.wantFilled(0, 10)
	r.ok(r.DeleteBefore(t.Context(), 20))
	r.uploadPass()
	r.offload()
	r.wantRemote(20, 30)
}

func TestAfterARestoreTheSegmentsAreFoundOrLeftAlone(t *testing.T) {
	r := newRig(t, tenBatches)
	r.fill(35, smallValue)
	r.offload()
	r.ok(r.DeleteBefore(t.Context(), 12))
	r.upkeepPass()
	restore := func() {
		r.remote, r.restored = metadata.Remote{}, true
		r.elect()
	}
	restore()
	if _, _, err := r.read(12, blockBytes); !errors.Is(err, errUndiscovered) || r.stateNow().First(30) != 0 {
		t.Errorf("before they are found, a read gives %v", err)
	}
	r.uploadPass()
	r.wantRemote(12, 30)
	r.wantObjects(2, 1)
	r.wantFilled(12, 30)

	r.ok(r.log.Reset(0, nil))
	restore()
	r.uploadPass()
	r.upkeepPass()
	if r.wantObjects(2, 1); r.uploadFailure == nil || !strings.Contains(r.uploadFailure.Error(), "does not carry on") {
		t.Errorf("beside an empty log: %v", r.uploadFailure)
	}
}

func TestSweepTakesOnlyTopicsThatAreKnownToBeDeleted(t *testing.T) {
	r := newRig(t, tenBatches)
	live, deleted, unknown := metadata.NewUUID(), metadata.NewUUID(), metadata.NewUUID()
	img, _, err := metadata.Empty().Apply([]metadata.Record{
		metadata.CreateTopic{ID: live, Name: "a"}, metadata.CreateTopic{ID: deleted, Name: "b"}, metadata.DeleteTopic{ID: deleted},
	})
	r.ok(err)
	for _, name := range []string{live.String() + "/0/kept", deleted.String() + "/0/x", deleted.String() + "/1/x", unknown.String() + "/0/kept", "kept", probePrefix + "x"} {
		r.bucket.objects["cluster/"+name] = nil
	}
	r.ok(r.s.sweep(img))
	if names := r.bucket.names(""); len(names) != 3 || len(r.bucket.names("kept")) != 3 {
		t.Errorf("got %q", names)
	}
}
