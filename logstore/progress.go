package logstore

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/internal/vfs"
)

// progressInterval is how often a long Open logs how far it has got.
const progressInterval = 5 * time.Second

// Progress is how far Open has got. Its zero is ready for Options.Progress, and
// its methods may be called at any time.
type Progress struct {
	logs, logsDone atomic.Int64
	// segmentsLeft counts only those of the logs that are being checked now.
	segmentsLeft atomic.Int64
	bytesChecked atomic.Int64
}

// String gives the figures, as in "3 of 12 logs done, 1.5 GiB checked".
func (p *Progress) String() string {
	done := p.logsDone.Load()
	return fmt.Sprintf("%d of %d logs done, %v checked", done, p.logs.Load(), vfs.Bytes(p.bytesChecked.Load()))
}

// Collect adds the figures to a scrape.
func (p *Progress) Collect(scrape *metrics.Scrape) {
	done := p.logsDone.Load()
	scrape.Add(metrics.RecoveryLogs, float64(p.logs.Load()-done))
	scrape.Add(metrics.RecoverySegments, float64(p.segmentsLeft.Load()))
	scrape.Add(metrics.RecoveryBytes, float64(p.bytesChecked.Load()))
}

// reportDuring runs load, and logs the progress meanwhile. A quick start with nothing to check logs nothing.
func (p *Progress) reportDuring(logger hclog.Logger, load func() error) error {
	began, loaded := time.Now(), make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for tick := time.Tick(progressInterval); ; {
			select {
			case <-loaded:
				return
			case <-tick:
				logger.Info("recovering logs", p.fields(began)...)
			}
		}
	})
	err := load()
	close(loaded)
	reporter.Wait()
	if err == nil && (p.bytesChecked.Load() > 0 || time.Since(began) >= progressInterval) {
		logger.Info("recovered logs", p.fields(began)...)
	}
	return err
}

func (p *Progress) fields(began time.Time) []any {
	return []any{
		"done", p.logsDone.Load(), "logs", p.logs.Load(), "checked_bytes", p.bytesChecked.Load(),
		"elapsed", time.Since(began).Round(time.Millisecond).String(),
	}
}
