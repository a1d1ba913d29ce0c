// Package host asks Linux about the machine and about what its processes use.
package host

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// CPU is the processor time that a process has used, in the kernel and out, ended threads included.
// It reads the process's CPU clock, which counts nanoseconds: the 10 ms ticks of /proc/PID/stat are
// too coarse for an idle process, and /proc/PID/task forgets the threads that have ended.
func CPU(pid int) (time.Duration, error) {
	const schedulerClock = 2 // the encoding that clock_getcpuclockid(3) uses
	var used unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &used); err != nil {
		return 0, fmt.Errorf("CPU clock of process %d: %w", pid, err)
	}
	return time.Duration(used.Nano()), nil
}

// AnonymousBytes is the resident memory of a process that no file backs, so not the page cache.
func AnonymousBytes(pid int) (int64, error) {
	return procBytes(fmt.Sprintf("/proc/%d/status", pid), "RssAnon")
}

func procBytes(path, name string) (int64, error) {
	value, err := procField(path, name)
	if err != nil {
		return 0, err
	}
	var kibibytes int64
	if _, err := fmt.Sscanf(value, "%d kB", &kibibytes); err != nil {
		return 0, fmt.Errorf("%s: %s is %q: %w", path, name, value, err)
	}
	return kibibytes << 10, nil
}

// procField returns the first value of a name in a file of "name: value" lines.
func procField(path, name string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, name)
}
