package shadowfs

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

// An Order is a file by which another process tells an FS what to do, for as long as the file exists.
type Order string

// The orders.
const (
	HangSyncs  Order = "hang-syncs"
	HangWrites Order = "hang-writes" // And syncs.
	HangAll    Order = "hang-all"
	// WriteBack makes everything durable, as the kernel does in time. The FS then withdraws the order itself.
	WriteBack Order = "write-back"
)

const orderInterval = 100 * time.Millisecond

// Path is the order's file. It lies beside the shadow, which is often deleted.
func (o Order) Path(d Disk) string { return filepath.Join(filepath.Dir(d.Shadow), string(o)) }

// Stands reports whether the order is in force.
func (o Order) Stands(d Disk) bool {
	_, err := os.Stat(o.Path(d))
	return err == nil
}

// Obey starts to follow orders, for the life of the process. It must come before any other use of the FS.
func (f *FS) Obey(fail func(error)) {
	var hung [Sync + 1]atomic.Bool
	f.Await = func(call Call) {
		for hung[call].Load() {
			time.Sleep(orderInterval)
		}
	}
	go func() {
		for range time.Tick(orderInterval) {
			stuck := false
			for call, order := range []Order{Read: HangAll, Write: HangWrites, Sync: HangSyncs} {
				stuck = stuck || order.Stands(f.disk)
				hung[call].Store(stuck)
			}
			if !stuck && WriteBack.Stands(f.disk) {
				if err := f.SyncAll(); err != nil {
					fail(err)
				} else if err := os.Remove(WriteBack.Path(f.disk)); err != nil {
					fail(err)
				}
			}
		}
	}()
}
