package transport

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kontiki-log/kontiki/metadata"
)

func sample(id int32) *greeting {
	return &greeting{
		ClusterID: "c", NodeID: id, Directory: metadata.UUID{byte(id)}, Voters: []int32{1, 2, 3},
		OnRecord: map[int32]metadata.UUID{2: {2}}, Status: Status{Term: 4, LastTerm: 3, LastIndex: 9, Leader: NoLeader},
	}
}

const golden = "cb01003b" + "a6" + "016163" + "0201" + "035001000000000000000000000000000000" + "0483010203" +
	"05a1025002000000000000000000000000000000" + "06a40104020303090420"

func TestGreetingBytes(t *testing.T) {
	var frame bytes.Buffer
	if err := sample(1).write(&frame); err != nil || hex.EncodeToString(frame.Bytes()) != golden {
		t.Fatalf("wrote %x (%v), want %s", frame.Bytes(), err, golden)
	}
	got, err := readGreeting(&frame)
	if diff := cmp.Diff(sample(1), got); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
}

func TestBadGreetingIsNamed(t *testing.T) {
	for frame, want := range map[string]string{
		"\x80abc":              "neither a Kafka request nor",
		"\xcb\x02\x00\x00":     "version 2 and this release speaks 1",
		"\xcb\x01\x00\x01\xff": "malformed",
		"\xcb\x01\x00\x09\xa0": "unexpected EOF",
	} {
		if _, err := readGreeting(strings.NewReader(frame)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", frame, err, want)
		}
	}
}

func TestWhoIsAdmitted(t *testing.T) {
	for _, id := range []int32{2, 3} {
		if err := sample(1).admit(sample(id)); err != nil {
			t.Errorf("voter %d: %v", id, err)
		}
	}
	for want, change := range map[string]func(*greeting){
		`belongs to cluster "other"`: func(g *greeting) { g.ClusterID = "other" },
		"has the voters [1 2]":       func(g *greeting) { g.Voters = g.Voters[:2] },
		"this node's own ID":         func(g *greeting) { g.NodeID = 1 },
		"node 4 is not one of":       func(g *greeting) { g.NodeID = 4 },
		"wiped or replaced":          func(g *greeting) { g.Directory = metadata.UUID{9} },
	} {
		peer := sample(2)
		change(peer)
		if err := sample(1).admit(peer); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzGreeting(f *testing.F) {
	seed, _ := hex.DecodeString(golden)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, frame []byte) {
		own := sample(3)
		peer, err := readGreeting(bytes.NewReader(frame))
		if err == nil && own.admit(peer) == nil && peer.NodeID != 1 && peer.NodeID != 2 {
			t.Fatalf("admitted node %d", peer.NodeID)
		}
	})
}
