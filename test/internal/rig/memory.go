package rig

import "golang.org/x/sys/unix"

// CapMemory has the kernel refuse running nodes any memory past a limit, which crashes them.
// It does nothing under the race detector, which maps far more than it uses.
func (c *Cluster) CapMemory(bytes uint64, ids ...int32) {
	c.t.Helper()
	if racing() {
		return
	}
	for _, id := range ids {
		if err := unix.Prlimit(c.Process(id).Pid(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: bytes, Max: bytes}, nil); err != nil {
			c.t.Fatalf("capping the memory of node %d: %v", id, err)
		}
	}
}
