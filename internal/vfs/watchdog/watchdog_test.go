package watchdog

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
)

const timeout = 10 * time.Second

func open(t *testing.T, w *Watchdog) (*faultfs.FS, vfs.File) {
	disk := faultfs.InMemory("/disk")
	file, err := w.FS(disk).OpenFile("/disk/file", os.O_RDWR|os.O_CREATE)
	if err == nil {
		_, err = file.WriteAt([]byte("x"), 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	return disk, file
}

func delay(disk *faultfs.FS, d time.Duration) {
	disk.Intercept(func(faultfs.Op, string) error {
		time.Sleep(d)
		return nil
	})
}

func TestR20CallThatHangsFailsAndSoDoAllLaterOnes(t *testing.T) {
	for action, call := range map[string]func(vfs.File) error{
		"write": func(f vfs.File) error { _, err := f.WriteAt([]byte("y"), 0); return err },
		"read":  func(f vfs.File) error { _, err := f.ReadAt(make([]byte, 1), 0); return err },
		"sync":  vfs.File.Sync,
	} {
		synctest.Test(t, func(t *testing.T) {
			w, late, began := New(timeout), make(chan error), time.Now()
			disk, file := open(t, w)
			delay(disk, time.Hour)
			go func() { late <- call(file) }()
			err := w.Run(t.Context())
			if took := time.Since(began); took < timeout || took > timeout*11/10 || !strings.Contains(err.Error(), action+" /disk/file has not returned in 10s") {
				t.Errorf("a hung %s was reported after %v as %q", action, took, err)
			}
			if got := w.Longest(); got != timeout {
				t.Errorf("the longest call took %v, want %v", got, timeout)
			}
			if err := <-late; !errors.Is(err, ErrHung) {
				t.Errorf("the %s returned %v in the end", action, err)
			}
			disk.Intercept(nil)
			if err := w.FS(disk).Rename("/disk/file", "/disk/other"); !errors.Is(err, ErrHung) || disk.Files()[0] != "/disk/file" {
				t.Errorf("a later rename returned %v and left %v", err, disk.Files())
			}
			if err := file.Close(); err != nil || disk.OpenFiles() > 0 {
				t.Errorf("closing returned %v and left %d files open", err, disk.OpenFiles())
			}
		})
	}
}

func TestSlowDiskDoesNotHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := New(timeout)
		disk, file := open(t, w)
		ctx, finished := context.WithCancel(t.Context())
		go func() {
			defer finished()
			delay(disk, timeout-time.Millisecond)
			for range 10 {
				_, _ = file.WriteAt(make([]byte, slowestBytesPerSecond), 0) // Run reports what matters.
			}
			delay(disk, timeout+9*time.Second)
			_ = file.Sync()
			delay(disk, 9*timeout)
			_ = file.SyncFS()
		}()
		if err := w.Run(ctx); err != nil {
			t.Error(err)
		}
		<-ctx.Done()
	})
}

// A frozen process runs neither its calls nor its watchdog.
func TestTimeWithoutTheWatchdogDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := New(timeout)
		disk, file := open(t, w)
		delay(disk, time.Hour+timeout/2)
		ctx, finished := context.WithCancel(t.Context())
		go func() {
			defer finished()
			_ = file.Sync() // Run reports what matters.
		}()
		time.Sleep(time.Hour)
		if err := w.Run(ctx); err != nil {
			t.Error(err)
		}
		<-ctx.Done()
	})
}

type nullFile struct{ vfs.File }

func (nullFile) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }
func (nullFile) ReadAt(p []byte, _ int64) (int, error)  { return len(p), nil }

func TestReadsAndWritesDoNotAllocate(t *testing.T) {
	file, data := &watchedFile{file: nullFile{}, w: New(timeout)}, make([]byte, 1)
	if n := testing.AllocsPerRun(100, func() {
		_, _ = file.WriteAt(data, 0)
		_, _ = file.ReadAt(data, 0)
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
