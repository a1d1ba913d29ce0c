package vfs

import (
	"io/fs"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// Space is the size of a file system, and what is left of it to an ordinary user.
type Space struct{ TotalBytes, UsableBytes int64 }

func (osFS) Space(path string) (Space, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return Space{}, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	return Space{int64(stat.Blocks) * stat.Frsize, int64(stat.Bavail) * stat.Frsize}, nil
}

// retriableOps are the calls that harm nothing written earlier when they fail for lack of space.
// After a sync or a close, the kernel may have dropped pages.
var retriableOps = []string{"open", "write", "mkdir", "rename", "fallocate", "allocate"}

// NoSpace reports whether err says only that a disk or a quota had no room for
// something new, so that the call may be made again. A write may have stored a part.
func NoSpace(err error) bool {
	lacksRoom := func(op string, cause any) bool {
		return (cause == syscall.ENOSPC || cause == syscall.EDQUOT) && slices.Contains(retriableOps, op)
	}
	switch e := err.(type) { //nolint:errorlint // Every branch of the tree must agree, which errors.As cannot tell.
	case *fs.PathError:
		return lacksRoom(e.Op, e.Err)
	case *os.LinkError:
		return lacksRoom(e.Op, e.Err)
	case interface{ Unwrap() error }:
		return NoSpace(e.Unwrap())
	case interface{ Unwrap() []error }:
		return !slices.ContainsFunc(e.Unwrap(), func(err error) bool { return !NoSpace(err) })
	}
	return false
}
