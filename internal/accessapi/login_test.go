package accessapi

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/kontiki-log/kontiki/metadata"
)

func withUser(t *testing.T, img *metadata.Image, name string, saltBytes int, iterations int32) *metadata.Image {
	credential := &metadata.ScramCredential{Salt: make([]byte, saltBytes), Iterations: iterations}
	return apply(t, img, []metadata.Record{metadata.SetScramCredential{User: name, Mechanism: metadata.ScramSHA256, Credential: credential}})
}

func withBroker(t *testing.T, img *metadata.Image, id metadata.BrokerID, directory byte) *metadata.Image {
	broker := metadata.Broker{ID: id, Epoch: img.NextBrokerEpoch(), Directories: []metadata.UUID{{directory}}}
	return apply(t, img, []metadata.Record{metadata.RegisterBroker{Broker: broker}})
}

func TestSaltOfAnUnknownUserNeedsMoreThanTheClusterID(t *testing.T) {
	salt := func(img *metadata.Image) string {
		c, known := new(Logins).Credential(img.ClusterID(), img, "SCRAM-SHA-256", "nobody")
		want(t, "known", known, false)
		return string(c.Salt)
	}
	cluster := withUser(t, apply(t, metadata.Empty(), []metadata.Record{metadata.SetClusterID{ID: "public"}}), "alice", 24, 4096)
	img := withBroker(t, cluster, 1, 7)
	if salt(img) == salt(withBroker(t, cluster, 1, 8)) {
		t.Error("two clusters with one ID make up the same salt")
	}
	later := withUser(t, withBroker(t, withBroker(t, img, 1, 7), 2, 9), "bob", 24, 4096)
	want(t, "the salt after a restart, a new broker and a new user", salt(later), salt(img))
}

func TestUnknownUsersTakeTheShapesOfRealOnes(t *testing.T) {
	var logins Logins
	shapes := func(img *metadata.Image) []string {
		seen := map[string]bool{}
		for i := range 100 {
			c, _ := logins.Credential(img.ClusterID(), img, "SCRAM-SHA-256", fmt.Sprint("nobody-", i))
			seen[fmt.Sprintf("%d bytes, %d times", len(c.Salt), c.Iterations)] = true
		}
		return slices.Sorted(maps.Keys(seen))
	}
	img := withUser(t, metadata.Empty(), "alice", 24, 8192)
	want(t, "the shapes of one user", shapes(img), []string{"24 bytes, 8192 times"})
	want(t, "the shapes of two", shapes(withUser(t, img, "bob", 64, 4096)), []string{"24 bytes, 8192 times", "64 bytes, 4096 times"})
}
