package ctl

import (
	"bytes"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/internal/balance"
	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/kontikitest"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestDrainingAndRebalancing(t *testing.T) {
	t.Parallel()
	// A follower copies one batch at a time, and no busy moment fences a broker, which would change the plans.
	u := newUser(t, kontikitest.Start(t, kontikitest.Options{Properties: map[string]string{
		"replica.fetch.max.bytes": "1", "broker.session.timeout.ms": "600000",
	}}))
	u.expect("cluster plan describe", "", 0, "There is no plan")
	u.expect("cluster plan cancel --json --yes", "", 0, `\Anull$`)
	u.expect("cluster rebalance --yes", "", 0, "is balanced")
	u.expect("cluster rebalance --concurrency 0", "", 1, "from 1 to 1000")
	u.expect("cluster rebalance --throttle 0", "", 1, "bytes from 1")
	u.expect("node drain x", "", 1, `node ID "x"`)
	u.expect("node drain 1,9", "", 1, "broker 9 is not registered")
	u.expect("node drain 1 9 --yes", "", 1, "broker 9 is not registered; the brokers are 1,2,3")

	u.expect("topic create wide --partitions 1 -r 3", "", 0)
	u.expect("node drain 3 --yes", "", 1, "wide-0: its replication factor of 3 cannot be kept")
	u.expect("topic create proof-of-no-cordon --partitions 1 -r 3", "", 0)
	u.expect("topic delete --yes wide proof-of-no-cordon", "", 0)

	u.expect("node cordon 2", "", 0, "Broker 2 is cordoned")
	u.expect("config set --broker 3 cordoned.log.dirs=/elsewhere", "", 1, "not in log.dirs")
	u.expect("config set --cluster cordoned.log.dirs=*", "", 1, "no cluster default")
	u.expect("config set --broker 3 cordoned.log.dirs=*", "", 0)
	u.expect("topic create t --partitions 3 -r 1", "", 0)
	u.expect("partition reassign -t t:0 --replicas 2", "", 1, "t-0: .*cordoned")
	u.expect("cluster health", "", 0, "keeps new replicas off brokers 2, 3")
	u.expect("cluster rebalance", "", 0, "Broker 2 is cordoned", "nothing to move")
	u.expect("node uncordon 2", "", 0)
	u.expect("node uncordon 3", "", 0)
	for range 3 {
		for _, p := range []string{"0", "1", "2"} {
			u.expect("produce t -p "+p, "a\n", 0)
		}
	}

	u.expect("cluster rebalance", "", 0, `^1 +- +3 -> 1 +3 -> 1 `, `^The plan has 2 moves, to copy 2 replicas`, "Nothing was changed")
	u.expect("cluster rebalance --throttle 1 --concurrency 1 --detach --yes --json", "", 0, `"applied":true`)
	u.expect("cluster rebalance", "", 0, "running already", "0 of 2 moves done", "throttled to 1 B a second")
	u.expect("node drain 1 --yes", "", 1, "the rebalance by .* is running")
	u.expect("cluster health", "", 0, "A rebalance by")
	u.expect("cluster plan cancel", "", 0, "Nothing was changed")
	u.expect("cluster plan cancel --yes", "", 0, "The rebalance is cancelled: 0 of 2")
	u.expect("cluster plan describe --wait", "", 1, "was cancelled")
	u.expect("partition moves", "", 0, "No move is under way")

	u.expect("node drain 1 --yes", "", 0, "Cordoned broker 1", `^3 of 3 moves, `, "The drain of broker 1 is finished", "Broker 1 is empty")
	u.expect("node drain 1 --yes", "", 0, "Broker 1 is empty")
	u.expect("node uncordon 1", "", 0)
	u.expect("cluster rebalance --yes --json", "", 0, `"kind":"rebalance","drains":\[\],"stage":"finished".*"doneMoves":1,`)
	u.expect("cluster rebalance --json", "", 0, `"moves":\[\]`)
	u.expect("consume t -e", "", 0, `\A(a\n){9}`)
}

func TestADraftWarnsOfABrokerThatLacksRoom(t *testing.T) {
	for free, want := range map[int64]string{1 << 30: "broker 2 is to gain 2.0 GiB and has 1.0 GiB free", 3 << 30: ""} {
		d := planDraft{Brokers: []*brokerPlan{{ID: 1}, {ID: 2}}}
		d.add(layout{
			partitions: []balance.Partition{{Replicas: []int32{1}, Bytes: 2 << 30}},
			names:      []topicPartition{{"t", 0}},
			disks:      map[int32]brokerDisks{1: {}, 2: {free: free}},
		}, []balance.Move{{To: []int32{2}}})
		if got := strings.Join(d.warnings, "\n"); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("with %d bytes free the warnings are %q, want %q", free, got, want)
		}
	}
}

func TestTheBarShowsProgressAndHoldups(t *testing.T) {
	var screen bytes.Buffer
	bar := newPlanBar(&screen)
	bar.show(moveapi.Status{
		Plan:    &metadata.Plan{Total: metadata.MoveCount{Moves: 4, Bytes: 4 << 30}, Done: metadata.MoveCount{Moves: 1, Bytes: 1 << 30}},
		Holdups: []moveapi.Holdup{{Reason: "broker 4 is down", Moves: 2}},
	}, 1<<30)
	bar.close()
	for _, want := range []string{"50 %", "1 of 4 moves, 2.0 GiB of 4.0 GiB; 2 held up: broker 4 is down"} {
		if !strings.Contains(screen.String(), want) {
			t.Errorf("%q lacks %q", screen.String(), want)
		}
	}
}

func TestAChangeThatRoundingHidesIsNotShown(t *testing.T) {
	if got := becomes(vfs.Bytes(1<<20), vfs.Bytes(1<<20+1)); got != "1.0 MiB" {
		t.Errorf("got %q", got)
	}
}
