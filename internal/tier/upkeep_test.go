package tier

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
)

func TestAnIdlePartitionRetriesItsUpkeepAfterTheBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, tenBatches)
		queuedAfter := func(d time.Duration) bool {
			time.Sleep(d)
			synctest.Wait()
			return r.s.upkeep.pop() != nil
		}
		backoff := config.RemoteRetryBackoffMax.Get(r.s.config)
		r.bucket.fail(func(string, string) error { return errInjected })
		r.upkeepPass()
		r.bucket.fail(nil)
		if queuedAfter(backoff-1) || !queuedAfter(1) {
			t.Fatalf("the upkeep that failed was not queued after just %v", backoff)
		}
		r.upkeepPass()
		if status, _ := r.status(); status.Failure != "" || queuedAfter(2*backoff) {
			t.Errorf("with the store mended, the partition says %q, or is queued again", status.Failure)
		}
	})
}
