package store

import (
	"encoding/hex"
	"errors"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/metadata"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(dir, hclog.NewNullLogger(), func(err error) { t.Error(err) })
	check(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func TestIdentityBytes(t *testing.T) {
	const golden = "a3" + "015001000000000000000000000000000000" + "02f5" + "03673130312c313032"
	s := open(t, t.TempDir())
	want := Identity{Log: metadata.UUID{1}, Founder: true, Founders: "101,102"}
	check(t, s.SaveIdentity(want))
	stored, err := s.Get([]byte(identityKey))
	check(t, err)
	got, err := s.Identity()
	if err != nil || hex.EncodeToString(stored) != golden || got != want {
		t.Fatalf("stored %x and read %v (%v)", stored, got, err)
	}
	check(t, s.Set([]byte(identityKey), stored[1:]))
	if _, err := s.Identity(); err == nil {
		t.Fatal("a damaged identity was read")
	}
}

func TestLaterVersionIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	check(t, s.SetUint64([]byte(versionKey), 2))
	check(t, s.Close())
	if _, err := Open(dir, hclog.NewNullLogger(), nil); err == nil || !strings.Contains(err.Error(), "format version 2 and this release reads 1") {
		t.Fatalf("got %v", err)
	}
}

func TestR47LogBelowAnInstalledSnapshotIsDropped(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	check(t, s.StoreLogs([]*raft.Log{{Index: 1}, {Index: 2}}))
	_, transport := raft.NewInmemTransport("")
	sink, err := s.Snapshots.Create(raft.SnapshotVersionMax, 10, 3, raft.Configuration{}, 1, transport)
	check(t, err)
	check(t, errors.Join(sink.Close(), s.Close()))
	if err := open(t, dir).GetLog(2, new(raft.Log)); !errors.Is(err, raft.ErrLogNotFound) {
		t.Fatalf("an entry that may never have committed gave %v", err)
	}
}

func TestEveryErrorIsReported(t *testing.T) {
	var reported error
	s, err := Open(t.TempDir(), hclog.NewNullLogger(), func(err error) { reported = err })
	check(t, err)
	check(t, s.Close())
	for name, use := range map[string]func() error{
		"GetLog":      func() error { return s.GetLog(1, new(raft.Log)) },
		"StoreLog":    func() error { return s.StoreLog(&raft.Log{Index: 1}) },
		"DeleteRange": func() error { return s.DeleteRange(1, 2) },
		"Set":         func() error { return s.Set([]byte("k"), nil) },
		"SetUint64":   func() error { return s.SetUint64([]byte("k"), 1) },
	} {
		reported = nil
		if err := use(); err == nil || !errors.Is(reported, err) {
			t.Errorf("%s returned %v and reported %v", name, err, reported)
		}
	}
}
