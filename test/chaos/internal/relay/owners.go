package relay

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// ownerOf tells which node holds the socket from local to remote. That needs no help from the dialler, and
// works under TLS. It returns Clients also for a socket that its process has already closed.
func ownerOf(local, remote netip.AddrPort, pids map[int32]int) (int32, error) {
	inode, err := inodeOf(local, remote)
	if inode == 0 {
		return Clients, err
	}
	socket := fmt.Appendf(nil, "socket:[%d]", inode)
	for node, pid := range pids {
		if holds(pid, socket) {
			return node, nil
		}
	}
	return Clients, nil
}

// holds passes over errors: they come from processes and descriptors that have just gone.
func holds(pid int, socket []byte) bool {
	dir, err := os.Open(fmt.Sprintf("/proc/%d/fd", pid))
	if err != nil {
		return false
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	target := make([]byte, len(socket))
	for _, name := range names {
		if n, err := unix.Readlinkat(int(dir.Fd()), name, target); err == nil && bytes.Equal(target[:n], socket) {
			return true
		}
	}
	return false
}

// inodeOf asks the kernel about one socket, as sock_diag(7) describes. /proc/net/tcp is too slow to read for each.
func inodeOf(local, remote netip.AddrPort) (uint32, error) {
	const requestBytes, inodeAt = 56, 68 // Of inet_diag_req_v2, and in inet_diag_msg.
	request := make([]byte, unix.NLMSG_HDRLEN+requestBytes)
	binary.NativeEndian.PutUint32(request, uint32(len(request)))
	binary.NativeEndian.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST)
	body := request[unix.NLMSG_HDRLEN:]
	body[0], body[1] = unix.AF_INET, unix.IPPROTO_TCP
	binary.BigEndian.PutUint16(body[8:], local.Port())
	binary.BigEndian.PutUint16(body[10:], remote.Port())
	copy(body[12:], local.Addr().AsSlice())
	copy(body[28:], remote.Addr().AsSlice())
	binary.NativeEndian.PutUint64(body[48:], ^uint64(0)) // Any cookie.

	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, fmt.Errorf("asking who dialled: %w", err)
	}
	defer unix.Close(fd)
	reply := make([]byte, 1024)
	if _, err = unix.Write(fd, request); err == nil {
		_, err = unix.Read(fd, reply)
	}
	if err != nil {
		return 0, fmt.Errorf("asking who dialled: %w", err)
	}
	if binary.NativeEndian.Uint16(reply[4:]) == unix.NLMSG_ERROR {
		return 0, nil // The socket has gone.
	}
	return binary.NativeEndian.Uint32(reply[unix.NLMSG_HDRLEN+inodeAt:]), nil
}
