package logstore

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
)

func TestRecoveryReportsItsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, smallSegments())
		first, err := r.store.Create(testID("first", 0), r.config)
		ok(t, err)
		fill(t, first, 5, 0)
		fill(t, r.log, 30, 0)
		r.abandon()

		var output bytes.Buffer
		progress, size := &Progress{}, len(plain(1))
		r.options.Progress, r.options.RecoveryThreads = progress, 1
		r.options.Logger = hclog.New(&hclog.LoggerOptions{Output: &output})
		var midway string
		r.before(faultfs.Read, "orders-0/00000000000000000000.log", func() error {
			midway = fmt.Sprint(progress, "; segments: ", progress.segmentsLeft.Load())
			time.Sleep(progressInterval + time.Second)
			return nil
		})
		r.open(r.disk)
		equal(t, "progress midway", midway, fmt.Sprintf("1 of 2 logs done, %d B checked; segments: 3", 5*size))
		equal(t, "segments left", progress.segmentsLeft.Load(), 0)
		for _, want := range []string{
			fmt.Sprintf("recovering logs: done=1 logs=2 checked_bytes=%d elapsed=5s", 5*size),
			fmt.Sprintf("recovered logs: done=2 logs=2 checked_bytes=%d elapsed=6s", 35*size),
		} {
			equal(t, fmt.Sprintf("%q in %q", want, &output), strings.Contains(output.String(), want), true)
		}

		output.Reset()
		r.options.Progress = nil
		r.restart()
		equal(t, "log of a clean start", output.String(), "")
	})
}
