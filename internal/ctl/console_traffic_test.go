package ctl

import (
	"slices"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/kontikitest"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestBrokersCountTheBytesOfProducersAndConsumers(t *testing.T) {
	t.Parallel()
	c := kontikitest.Start(t, kontikitest.Options{Brokers: 2})
	u, ctx := newUser(t, c), t.Context()
	cluster := newConsoleCluster(ctx, connection{bootstrap: c.BootstrapServers(), timeout: consolePatience})
	create := func() (id string, leader int32) {
		u.expect("topic create t --partitions 1 --replication-factor 2", "", 0)
		// A batch's header has 61 bytes, and this record 9 besides its value.
		u.expect("produce t --compression none", strings.Repeat("x", 930)+"\n", 0)
		layout, err := cluster.Layout(ctx)
		if err != nil || len(layout.Topics) != 1 {
			t.Fatal(layout, err)
		}
		return layout.Topics[0].ID, layout.Topics[0].Partitions[0].Leader
	}
	want := func(broker int32, id string, in, out int64) (started int64) {
		t.Helper()
		counts, err := cluster.Traffic(ctx)
		if err != nil || counts[broker] == nil {
			t.Fatal(counts, err)
		}
		if got := counts[broker].Topics; len(got) != 1 || got[0].ID.String() != id || got[0].In != in || got[0].Out != out {
			t.Errorf("broker %d has counted %v, want %d in and %d out of %s", broker, got, in, out, id)
		}
		return counts[broker].Started
	}

	id, leader := create()
	want(leader, id, 1000, 0)
	for range 3 {
		u.expect("consume t --to-end", "", 0, "x{930}")
	}
	want(leader, id, 1000, 3000)
	follower := 3 - leader
	started := want(follower, id, 0, 0)
	c.StopNode(follower)
	c.StartNode(follower)
	if want(follower, id, 0, 0) == started {
		t.Error("a restart cannot be told")
	}

	u.expect("topic delete t --yes", "", 0)
	id, leader = create()
	want(leader, id, 1000, 0)

	client := dialerOf(ctx).Client(c.BootstrapServers()[0])
	defer client.Close()
	if report, err := peer.Ask(ctx, client, health.Describe, health.Question{}); err != nil || report.Traffic != nil {
		t.Errorf("unasked, a broker sends %v (%v)", report.Traffic, err)
	}
}

func TestTrafficIsOnlyOfTopicsThatTheCallerMayDescribe(t *testing.T) {
	t.Parallel()
	e, clusterID := newSecuredExample(t), metadata.NewUUID().String()
	e.start("controller-101", config.RoleController, clusterID)
	e.start("broker-1", config.RoleBroker, clusterID)
	e.expect(0, "topic create orders private --partitions 1 ADMIN", "")
	e.expect(0, "produce private ADMIN", "")
	e.expect(0, "user set shop --password-file DIR/shop.password ADMIN", "")
	e.expect(0, "acl add --principal User:shop --operation describe --topic orders --cluster ADMIN", "")
	for status := 1; status != 0 && pause(t.Context()); { // Until the broker has the user and the ACLs.
		status, _ = e.run("acl list SHOP")
	}
	bytesIn := func(port, file string) (counts []int64) {
		settings, _, err := config.LoadClient(e.path(file))
		if err != nil {
			t.Fatal(err)
		}
		security, err := peer.NewSecurity(settings)
		if err != nil {
			t.Fatal(err)
		}
		ctx := credentials{inUse: security}.in(t.Context())
		traffic, err := newConsoleCluster(ctx, connection{bootstrap: []string{e.host + port}, timeout: consolePatience}).Traffic(ctx)
		if err != nil || traffic[1] == nil {
			t.Fatal(traffic, err)
		}
		for _, topic := range traffic[1].Topics {
			counts = append(counts, topic.In)
		}
		return slices.Sorted(slices.Values(counts))
	}
	if shop, operator := bytesIn(":9092", "client"), bytesIn(":9094", "admin"); !slices.Equal(shop, []int64{0}) || !slices.Equal(operator, []int64{0, 73}) {
		t.Errorf("the shop sees %v, and the operator %v", shop, operator)
	}
}
