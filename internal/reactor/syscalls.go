package reactor

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// None of these calls can block, so they bypass the scheduler. Telling it would
// wake the runtime's monitor thread, which costs more than the call itself.

func iovec(b []byte) unix.Iovec {
	v := unix.Iovec{Base: unsafe.SliceData(b)}
	v.SetLen(len(b))
	return v
}

// pollNow collects the events that are ready.
func pollNow(epoll uintptr, events []unix.EpollEvent) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, epoll, uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		panic("reactor: epoll_wait: " + errno.Error())
	}
	return int(n)
}

// listenFor changes the events for which an epoll set watches a descriptor.
func listenFor(epoll, fd int, events uint32) unix.Errno {
	event := unix.EpollEvent{Events: events}
	_, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_CTL, uintptr(epoll), unix.EPOLL_CTL_MOD, uintptr(fd), uintptr(unsafe.Pointer(&event)), 0, 0)
	return errno
}

// ring makes an edge on an eventfd.
func ring(eventfd int) {
	one := uint64(1)
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(eventfd), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
}

// receive is readv for a socket, with flags.
func receive(socket int, into []unix.Iovec, flags int) (int, unix.Errno) {
	message := unix.Msghdr{Iov: &into[0]}
	message.SetIovlen(len(into))
	n, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(socket), uintptr(unsafe.Pointer(&message)), uintptr(flags))
	noteReceive(socket)
	return int(n), errno
}

// send is writev for a socket, with flags.
func send(socket int, from []unix.Iovec, flags int) (int, unix.Errno) {
	message := unix.Msghdr{Iov: &from[0]}
	message.SetIovlen(len(from))
	noteSend()
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(socket), uintptr(unsafe.Pointer(&message)), uintptr(flags|unix.MSG_NOSIGNAL))
	return int(n), errno
}

// readCached fills b from the page cache, and reports whether all of it was there.
func readCached(file uintptr, b []byte, offset int64) bool {
	into := iovec(b)
	low, high := uintptr(offset), uintptr(offset>>32) // A 64-bit kernel ignores high.
	n, _, errno := unix.RawSyscall6(unix.SYS_PREADV2, file, uintptr(unsafe.Pointer(&into)), 1, low, high, unix.RWF_NOWAIT)
	return errno == 0 && int(n) == len(b)
}
