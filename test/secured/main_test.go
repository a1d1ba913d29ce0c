// Package secured tests clusters of real processes whose listeners use TLS and SASL.
package secured

import (
	"context"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	topic = "events"
	// minMetadataAge lets a client find a new leader soon.
	minMetadataAge = 50 * time.Millisecond
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	return ctx
}

// createTopic puts a replica on every broker, and a leader.
func createTopic(t *testing.T, c *rig.Cluster, client *kgo.Client, name string) {
	t.Helper()
	_, err := kadm.NewClient(client).CreateTopic(patient(t), int32(c.Brokers), int16(c.Brokers), nil, name)
	check(t, err)
}

// roundTrip writes a record of some size, and reads it back.
func roundTrip(t *testing.T, client *kgo.Client) {
	t.Helper()
	ctx := patient(t)
	written, err := client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: make([]byte, 200<<10)}).First()
	check(t, err)
	client.AddConsumeTopics(topic)
	for found := false; !found; {
		fetches := client.PollFetches(ctx)
		check(t, ctx.Err())
		fetches.EachRecord(func(r *kgo.Record) { found = found || r.Partition == written.Partition && r.Offset == written.Offset })
	}
}

// dialerWith is a user's, under some other settings.
func dialerWith(t *testing.T, c *rig.Cluster, user string, changes map[string]string) peer.Dialer {
	t.Helper()
	settings := c.Security.ClientProperties(user)
	maps.Copy(settings, changes)
	client, _, err := config.ParseClient(settings)
	check(t, err)
	security, err := peer.NewSecurity(client)
	check(t, err)
	return peer.Dialer{Security: security, Timeout: rig.Patience}
}

// ask sends one request on a new connection.
func ask(t *testing.T, dialer peer.Dialer, address string, req kmsg.Request) (kmsg.Response, error) {
	dialer.Timeout = rig.Patience
	client := dialer.Client(address)
	defer client.Close()
	return client.Do(patient(t), req)
}

// activeController waits until every controller follows the same one.
func activeController(t *testing.T, c *rig.Cluster) (agreed wire.VoterState) {
	t.Helper()
	rig.Eventually(t, "the controllers to agree on a leader", func() error {
		for i, address := range c.BootstrapControllers() {
			client := c.Security.Dialer(devcluster.Admin).Client(address)
			state, err := peer.Ask(patient(t), client, wire.VoterStatus, struct{}{})
			client.Close()
			if err != nil {
				return err
			}
			if state.LeaderID < 0 || i > 0 && state.LeaderID != agreed.LeaderID {
				return fmt.Errorf("controller %d follows %d", state.NodeID, state.LeaderID)
			}
			agreed = state
		}
		return nil
	})
	return agreed
}
