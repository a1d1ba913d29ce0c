package reactor

import (
	"errors"
	"io"
	"syscall"
	"testing"
)

func TestCloseResetsOnlyYoungConnections(t *testing.T) {
	r := start(t, Options{})
	young, old := r.dial(), r.dial()
	young.ping()
	for range youngReplies {
		old.ping()
	}
	r.Close()
	if _, err := young.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a connection with one reply ended with %v, want a reset", err)
	}
	if _, err := old.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("a connection with %d replies ended with %v, want EOF", youngReplies, err)
	}
}
