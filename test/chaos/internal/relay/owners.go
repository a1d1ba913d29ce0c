package relay

import (
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

// owners tells from /proc which node holds a socket. That needs no help from the dialler, and works under TLS.
type owners struct {
	mu    sync.Mutex
	read  time.Time
	nodes map[[2]netip.AddrPort]int32
}

// readings is how often a socket is looked for. The kernel may skip a line of a table that changes while it is read.
const readings = 3

// find returns Clients also for a socket that its process has already closed.
// One reading serves all the connections that were made before it.
func (o *owners) find(local, remote netip.AddrPort, made time.Time, pids map[int32]int) int32 {
	o.mu.Lock()
	defer o.mu.Unlock()
	for range readings {
		if node, ok := o.nodes[[2]netip.AddrPort{local, remote}]; ok && o.read.After(made) {
			return node
		}
		o.read = time.Now()
		o.nodes = readOwners(pids)
	}
	return o.nodes[[2]netip.AddrPort{local, remote}]
}

// readOwners passes over errors: they come from processes that have just ended.
func readOwners(pids map[int32]int) map[[2]netip.AddrPort]int32 {
	proc, _ := procfs.NewDefaultFS()
	holders := map[string]int32{}
	for node, pid := range pids {
		if process, err := proc.Proc(pid); err == nil {
			targets, _ := process.FileDescriptorTargets()
			for _, target := range targets {
				holders[target] = node
			}
		}
	}
	sockets, _ := proc.NetTCP()
	nodes := map[[2]netip.AddrPort]int32{}
	for _, s := range sockets {
		local, _ := netip.AddrFromSlice(s.LocalAddr)
		remote, _ := netip.AddrFromSlice(s.RemAddr)
		ends := [2]netip.AddrPort{netip.AddrPortFrom(local.Unmap(), uint16(s.LocalPort)), netip.AddrPortFrom(remote.Unmap(), uint16(s.RemPort))}
		nodes[ends] = holders[fmt.Sprintf("socket:[%d]", s.Inode)]
	}
	return nodes
}
