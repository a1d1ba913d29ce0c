package decide

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const testGeneration = 1_800_000_000

func restoredCluster(t failer, settings map[string]string) *cluster {
	c := newCluster(t, settings)
	c.commit(BeginGeneration(c.img, testGeneration))
	return c
}

func inventoryOf(id metadata.BrokerID, logs ...restore.Log) restore.Inventory {
	inventory := restore.Inventory{
		Broker: metadata.Broker{ID: id, Directories: []metadata.UUID{{0xd1, byte(id)}}}, Logs: logs,
		OffsetsPartitions: 3, OffsetsConfig: map[string]string{"cleanup.policy": "compact"},
		TransactionPartitions: 2, TransactionConfig: map[string]string{"min.insync.replicas": "1"},
	}
	for _, log := range logs {
		inventory.LastEpoch = max(inventory.LastEpoch, metadata.LeaderEpoch(holder{Log: &log}.epochBefore(math.MaxInt64)))
	}
	return inventory
}

func reportedLog(img *metadata.Image, name string, index int32) restore.Log {
	log := restore.Log{Topic: name, Partition: index}
	if copy(log.TopicID[:], name); img != nil {
		log.TopicID = img.Topic(name).ID
	}
	return log
}

func (c *cluster) recoverFrom(backup *metadata.Image, inventories ...restore.Inventory) restore.Plan {
	c.t.Helper()
	d := Recover(c.img, backup, inventories, restore.Recovery{Commit: true})
	if d.Err != nil {
		c.t.Fatalf("%v", d.Err)
	}
	c.commit(d.Records)
	return d.Reply
}

func (c *cluster) adoptLate(inventory restore.Inventory) []metadata.Record {
	c.t.Helper()
	d := AdoptLogs(c.img, inventory)
	if d.Err != nil {
		c.t.Fatalf("%v", d.Err)
	}
	c.commit(d.Records)
	return d.Records
}

func (c *cluster) wantAssignments(want string) {
	c.t.Helper()
	var got []string
	for t := range c.img.Topics() {
		for i, p := range t.Partitions() {
			got = append(got, fmt.Sprintf("%s-%d%v", t.Name, i, p.Replicas))
		}
	}
	if strings.Join(got, " ") != want {
		c.t.Fatalf("assignments:\n%s, want\n%s", strings.Join(got, " "), want)
	}
}

func TestRecoverTakesAssignmentsFromLogsAndSettingsFromTheBackup(t *testing.T) {
	old := newCluster(t, map[string]string{"min.insync.replicas": "2"}).start("", "", "")
	old.create(assigned("kept", []int32{3, 1}, []int32{1, 2}), assigned("deleted", []int32{1}), assigned("reborn", []int32{1}), assigned("buried", []int32{2}))
	buried := reportedLog(old.img, "buried", 0)
	old.commit([]metadata.Record{
		metadata.DeleteTopic{ID: buried.TopicID},
		metadata.SetLease{Lease: metadata.Lease{Node: 1, Maintenance: true}},
		metadata.SetNodeConfig{Broker: 1, Name: config.LeaderThrottledRate.Name, Value: new("1")},
		metadata.SetTopicConfig{Topic: old.img.Topic("kept").ID, Name: "retention.ms", Value: new("5")},
		metadata.SetGroupConfig{Group: "g", Name: "consumer.session.timeout.ms", Value: new("50000")},
	})
	kept := func(index int32) restore.Log { return reportedLog(old.img, "kept", index) }

	c := restoredCluster(t, nil)
	plan := c.recoverFrom(old.img,
		inventoryOf(1, kept(0), reportedLog(old.img, "reborn", 0), reportedLog(nil, offsetsTopic, 0)),
		inventoryOf(2, kept(1), kept(2), buried, reportedLog(nil, "new", 0), reportedLog(nil, "new", 1)),
		inventoryOf(3, kept(0), reportedLog(nil, "reborn", 0), reportedLog(nil, transactionTopic, 0)),
		inventoryOf(4, kept(1), reportedLog(nil, "new", 0), reportedLog(nil, "new", 1)))
	c.wantAssignments("__consumer_offsets-0[1] __transaction_state-0[3] kept-0[3 1] kept-1[2 4] kept-2[2] new-0[2 4] new-1[4 2] reborn-0[3]")
	const changes = "[{__consumer_offsets adopted 1} {__transaction_state adopted 1} {deleted dropped 1} {kept grown 1} {kept moved 1} {new adopted 2} {reborn adopted 1} {reborn superseded 1}]"
	if got := fmt.Sprint(plan.Changes); got != changes {
		t.Errorf("changes: %s, want %s", got, changes)
	}
	img := c.img
	for what, holds := range map[string]bool{
		"only known deletions let brokers delete": img.WasDeleted(buried.TopicID) && len(img.Deletions()) == 1,
		"leases and throttles are gone":           img.Lease(1) == nil && img.BrokerConfig(1) == nil,
		"settings are back":                       img.ClusterConfig()["min.insync.replicas"] == "2" && img.Topic("kept").Config["retention.ms"] == "5" && img.GroupConfig("g") != nil,
		"topics are held":                         img.Topic("kept").Unconfirmed && img.Topic("new").Unconfirmed,
		"offsets are compacted":                   !img.Topic(offsetsTopic).Unconfirmed && img.Topic(offsetsTopic).Config["cleanup.policy"] == "compact",
		"transactions have their own settings":    !img.Topic(transactionTopic).Unconfirmed && img.Topic(transactionTopic).Config["min.insync.replicas"] == "1",
		"counters have jumped":                    img.NextProducerID() > 1<<50 && img.Broker(4).Epoch > 1<<50 && img.FeaturesEpoch() > 1<<50,
	} {
		if !holds {
			t.Errorf("not so: %s", what)
		}
	}
}

func TestRecoverWaitsForTheBrokersThatItIsToldOf(t *testing.T) {
	old, c := newCluster(t, nil).start("", "", ""), restoredCluster(t, nil)
	d := Recover(c.img, old.img, []restore.Inventory{inventoryOf(1)}, restore.Recovery{Brokers: []int32{4, 1, 2}, Commit: true})
	if got := fmt.Sprint(d.Reply.Awaited, d.Reply.Absent, len(d.Records), d.Err); got != "[2 4] [3] 0 <nil>" {
		t.Errorf("awaited, absent, records and error: %s", got)
	}
	spent := inventoryOf(1)
	spent.LastEpoch = math.MaxInt32 - 5
	if Recover(c.img, old.img, []restore.Inventory{spent}, restore.Recovery{Commit: true}).Err == nil {
		t.Error("an epoch was let overflow")
	}
}

// Broker 1 led in epoch 2 and replicated nothing. Broker 2 led after it, and committed a record of epoch 1.
func TestR10AfterARestoreADeposedLeadersBatchDoesNotOutweighCommittedRecords(t *testing.T) {
	old := newCluster(t, nil).start("", "", "")
	old.create(assigned("t", []int32{1, 2, 3}))
	c := restoredCluster(t, map[string]string{"unclean.leader.election.enable": "true"})
	log := func(end, committed int64, later ...wire.EpochStart) restore.Log {
		return restore.Log{Topic: "t", TopicID: old.img.Topic("t").ID, End: end, Committed: committed, CommittedEpoch: 1, Later: later}
	}
	logs := []restore.Log{log(8, 5, wire.EpochStart{Epoch: 2, Offset: 5}), log(6, 6), log(7, 5)}
	c.recoverFrom(old.img, inventoryOf(1, logs[0]), inventoryOf(2, logs[1]), inventoryOf(3, logs[2]))
	c.start("", "", "")
	id := metadata.PartitionID{Topic: logs[0].TopicID}
	if p := c.img.Partition(id); p.Leader != metadata.NoBroker {
		t.Fatalf("elected before any report: %+v", p)
	}
	for i, log := range logs {
		report := wire.LogReport{
			TopicID: id.Topic, LeaderEpoch: int32(c.img.Partition(id).LeaderEpoch), EndOffset: log.End,
			Epochs: append([]wire.EpochStart{{Epoch: 1}}, log.Later...),
		}
		if err := c.reports.Add(c.img, wire.LogReports{BrokerID: int32(i + 1), BrokerEpoch: c.epoch(metadata.BrokerID(i + 1)), Logs: []wire.LogReport{report}}); err != nil {
			t.Fatal(err)
		}
	}
	c.commit(ElectMostComplete(c.img, c.reports, func(metadata.PartitionID) bool { return false }))
	if p := c.img.Partition(id); p.Leader != 3 || p.LeaderEpoch <= 2+epochLeap {
		t.Errorf("want broker 3 to lead in a far epoch: %+v", p)
	}
}

func TestAbsentBrokersKeepTheirPlacesAndBringTheirTopics(t *testing.T) {
	old := newCluster(t, nil).start("", "", "")
	old.create(assigned("away", []int32{3}), assigned("both", []int32{3, 1}), assigned("wiped", []int32{2}))
	both, wiped := reportedLog(old.img, "both", 0), inventoryOf(2)
	wiped.Broker.Directories = []metadata.UUID{{9}}
	c := restoredCluster(t, nil)
	c.recoverFrom(old.img, inventoryOf(1, both, reportedLog(nil, "new", 1), reportedLog(nil, offsetsTopic, 0)), wiped)
	const offsets = "__consumer_offsets-0[1] __consumer_offsets-1[3] __consumer_offsets-2[3] "
	c.wantAssignments(offsets + "away-0[3] both-0[3 1] new-0[3] new-1[1] wiped-0[3]")

	impostor := reportedLog(nil, "both", 0)
	late := inventoryOf(7, reportedLog(nil, "new", 0), reportedLog(nil, "new", 2), reportedLog(nil, "own", 0), impostor)
	c.adoptLate(late)
	c.wantAssignments(offsets + "away-0[3] both-0[3 1] new-0[3 7] new-1[1] new-2[7] own-0[7] wiped-0[3]")
	if again := c.adoptLate(late); len(again) > 0 {
		t.Errorf("a repeated report wrote %v", again)
	}
	c.commit([]metadata.Record{metadata.DeleteTopic{ID: c.img.Topic("own").ID}})
	if again := c.adoptLate(late); len(again) > 0 {
		t.Errorf("a deleted topic came back: %v", again)
	}
}

func TestNoReportedLogIsLeftUnassigned(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		old := newCluster(t, nil).start("", "", "")
		old.create(sized("a", 2, 2), sized("b", 1, 3))
		var early, late []restore.Inventory
		for id := metadata.BrokerID(1); id <= 5; id++ {
			inventory := inventoryOf(id, rapid.SliceOfN(rapid.Custom(func(t *rapid.T) restore.Log {
				name, img := rapid.SampledFrom([]string{"a", "b", "c", "d"}).Draw(t, "topic"), old.img
				if img.Topic(name) == nil {
					img = nil
				}
				log := reportedLog(img, name, rapid.Int32Range(0, 3).Draw(t, "partition"))
				log.Committed, log.CommittedEpoch = rapid.Int64Range(0, 2).Draw(t, "committed"), rapid.Int32Range(-1, 2).Draw(t, "epoch")
				log.End = log.Committed + rapid.Int64Range(0, 1).Draw(t, "tail")
				return log
			}), 0, 6).Draw(t, "logs")...)
			if len(early) == 0 || rapid.Bool().Draw(t, "early") {
				early = append(early, inventory)
			} else {
				late = append(late, inventory)
			}
		}
		c := restoredCluster(t, nil)
		c.recoverFrom(old.img, early...)
		for _, inventory := range late {
			c.adoptLate(inventory)
		}
		for _, inventory := range slices.Concat(early, late) {
			for _, log := range inventory.Logs {
				p := c.img.Partition(metadata.PartitionID{Topic: log.TopicID, Index: log.Partition})
				if p == nil || !slices.Contains(p.Replicas, inventory.Broker.ID) || p.LeaderEpoch < epochLeap-1 || !c.img.Topic(log.Topic).Unconfirmed {
					t.Fatalf("broker %d holds %+v, which became %+v", inventory.Broker.ID, log, p)
				}
			}
		}
	})
}

func TestConfirmTopicsChangesNothingUnlessAllIsWell(t *testing.T) {
	c := restoredCluster(t, nil)
	c.recoverFrom(newCluster(t, nil).img, inventoryOf(1, reportedLog(nil, "a", 0), reportedLog(nil, "b", 0)))
	for _, step := range []struct {
		req  restore.Confirmation
		want string
	}{
		{restore.Confirmation{}, "[{a map[]} {b map[]}] false"},
		{restore.Confirmation{Topics: []string{"a", "c"}, Commit: true}, "[] true"},
		{restore.Confirmation{Topics: []string{"a"}, Commit: true}, "[{a map[]}] false"},
		{restore.Confirmation{Commit: true}, "[{b map[]}] false"},
		{restore.Confirmation{}, "[] false"},
	} {
		d := ConfirmTopics(c.img, c.cfg, step.req)
		if c.commit(d.Records); fmt.Sprint(d.Reply, d.Err != nil) != step.want {
			t.Errorf("%+v gave %v, %v; want %s", step.req, d.Reply, d.Err, step.want)
		}
	}
}
