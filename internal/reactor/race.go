//go:build race

package reactor

import "syscall"

// The race detector learns that a message orders its sender before its receiver
// from syscall.Write and syscall.Read. Empty calls of those tell it about ours.

func noteSend()              { _, _ = syscall.Write(-1, nil) }
func noteReceive(socket int) { _, _ = syscall.Read(socket, nil) }
