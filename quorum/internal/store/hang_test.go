package store

import (
	"errors"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/vfs/watchdog"
)

func TestWriteThatHangsIsNoticedAndFails(t *testing.T) {
	var reported error
	s, err := Open(t.TempDir(), hclog.NewNullLogger(), func(err error) { reported = err })
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	s.Watchdog = watchdog.New(time.Millisecond)
	err = s.write("append", func() error {
		_ = s.Watchdog.Run(t.Context()) // It returns once this very call has hung.
		return nil
	})
	if !errors.Is(err, watchdog.ErrHung) || !errors.Is(reported, watchdog.ErrHung) {
		t.Errorf("the write returned %v and reported %v", err, reported)
	}
}
