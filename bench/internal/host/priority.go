package host

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Ordinary is the priority that processes have unless they are given another.
const Ordinary = 0

// SetPriority gives every thread of a process a real-time priority, at which it takes a core from any lower one at once.
// Raising it needs root, or else the error is os.ErrPermission.
func SetPriority(pid int, priority uint32) error {
	wanted := unix.SchedAttr{Policy: unix.SCHED_RR, Priority: priority}
	if priority == Ordinary {
		wanted.Policy = unix.SCHED_NORMAL
	}
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	if err != nil {
		return err
	}
	changed := false
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		now, err := unix.SchedGetAttr(id, 0)
		if err == nil && now.Priority != priority {
			wanted.Nice = now.Nice
			changed, err = true, unix.SchedSetAttr(id, &wanted, 0)
		}
		if err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("set the priority of process %d: %w", pid, err)
		}
	}
	if changed { // A thread may have begun meanwhile, with its parent's old priority.
		return SetPriority(pid, priority)
	}
	return nil
}
