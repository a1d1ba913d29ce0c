package host

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// ReadBytes is all that a process has read, from files and sockets, with read calls and sendfile.
func ReadBytes(pid int) (int64, error) { return ioCount(pid, "rchar") }

// DiskReadBytes is what has been fetched from disks for a process.
func DiskReadBytes(pid int) (int64, error) { return ioCount(pid, "read_bytes") }

func ioCount(pid int, name string) (int64, error) {
	value, err := procField(fmt.Sprintf("/proc/%d/io", pid), name)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(value, 10, 64)
}

// SlabBytes is the memory in the kernel's own objects, such as sockets, on the whole machine.
func SlabBytes() (int64, error) { return procBytes("/proc/meminfo", "Slab") }

// SocketBufferBytes is the memory in the buffers of all TCP sockets.
func SocketBufferBytes() (int64, error) {
	counts, err := procField("/proc/net/sockstat", "TCP")
	if err != nil {
		return 0, err
	}
	_, last, _ := strings.Cut(counts, " mem ")
	pages, err := strconv.ParseInt(last, 10, 64)
	return pages * int64(os.Getpagesize()), err
}
