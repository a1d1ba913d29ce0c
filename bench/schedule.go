package main

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A schedule ticks by a kernel timer. Go's own timers wake an idle program up to a millisecond late,
// which is more than the latency to be measured.
type schedule struct {
	began    time.Time
	interval time.Duration
	timer    *os.File
}

func newSchedule(interval time.Duration) (*schedule, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	s := &schedule{timer: os.NewFile(uintptr(fd), "timer"), interval: interval, began: time.Now()}
	every := unix.NsecToTimespec(int64(interval))
	if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: every, Interval: every}, nil); err != nil {
		s.timer.Close()
		return nil, os.NewSyscallError("timerfd_settime", err)
	}
	return s, nil
}

func (s *schedule) due(serial int64) time.Time {
	return s.began.Add(time.Duration(serial+1) * s.interval)
}

func (s *schedule) await(serial int64) error {
	var ticks [8]byte
	for time.Now().Before(s.due(serial)) {
		if _, err := s.timer.Read(ticks[:]); err != nil {
			return err
		}
	}
	return nil
}
