package transport

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kontiki-log/kontiki/metadata"
)

func founder(id int32) Member {
	return Member{Name: FounderName(id), Log: metadata.UUID{byte(id)}, Address: "h:1"}
}

func sample(id int32) *greeting {
	return &greeting{
		ClusterID: "c", Self: founder(id), Founders: "1,2", Members: []Member{{Name: "1", Address: "h:1", Voter: true}, founder(2)},
		Status: Status{Term: 4, LastTerm: 3, LastIndex: 9, Leader: NoLeader},
	}
}

const golden = "cb010057" + "a5" + "016163" + "02a3016131" + "025001000000000000000000000000000000" + "0463683a31" + "0363312c32" +
	"0482" + "a30161310463683a3105f5" + "a3016132" + "025002000000000000000000000000000000" + "0463683a31" + "06a40104020303090420"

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
	joiner := sample(2)
	joiner.Self.Name, joiner.Founders, joiner.Members = JoinerName(2, joiner.Self.Log), "", nil
	for _, peer := range []*greeting{sample(2), joiner} {
		if err := sample(1).admit(peer); err != nil {
			t.Errorf("%s: %v", peer.Self.Name, err)
		}
	}
	for want, change := range map[string]func(*greeting){
		`belongs to cluster "other"`: func(g *greeting) { g.ClusterID = "other" },
		`began with the voters "2"`:  func(g *greeting) { g.Founders = "2" },
		"this node's own ID":         func(g *greeting) { g.Self.Name = "1" },
		"its log is not this quorum": func(g *greeting) { g.Self = founder(4) },
		"wiped or replaced":          func(g *greeting) { g.Self.Log = metadata.UUID{9} },
		`malformed name "2/x"`:       func(g *greeting) { g.Self.Name = "2/x" },
		`or address "nowhere"`:       func(g *greeting) { g.Self.Address = "nowhere" },
	} {
		peer := sample(2)
		change(peer)
		if err := sample(1).admit(peer); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFounderGivesUpItsLogOnlyOnEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		lastIndex uint64
		members   []Member
		want      bool
	}{
		"it is on record":          {1, []Member{founder(1), founder(2)}, false},
		"the peer has no list yet": {1, nil, false},
		"it was removed":           {1, []Member{founder(2)}, true},
		"another log is on record": {1, []Member{{Name: "1", Log: metadata.UUID{9}}}, true},
		"it holds entries":         {2, []Member{founder(2)}, false},
	} {
		own, peer := sample(1), sample(2)
		own.Status.LastIndex, peer.Members = c.lastIndex, c.members
		if got := own.isEmptyImpostor(peer); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestMemberInRaftsConfiguration(t *testing.T) {
	m := Member{Name: JoinerName(7, metadata.UUID{1}), Log: metadata.UUID{1}, Directory: metadata.UUID{2}, Address: "[::1]:9093"}
	const want = "7/AQAAAAAAAAAAAAAAAAAAAA,AQAAAAAAAAAAAAAAAAAAAA,AgAAAAAAAAAAAAAAAAAAAA,[::1]:9093"
	if server := m.Server(); server.Address != want || MemberOf(server) != m || m.ID() != 7 {
		t.Fatalf("%+v reads back as %+v", server, MemberOf(server))
	}
}

func FuzzGreeting(f *testing.F) {
	seed, _ := hex.DecodeString(golden)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, frame []byte) {
		own := sample(3)
		peer, err := readGreeting(bytes.NewReader(frame))
		if err == nil && own.admit(peer) == nil && (peer.ClusterID != "c" || peer.Self.ID() < 0) {
			t.Fatalf("admitted %+v", peer)
		}
	})
}
