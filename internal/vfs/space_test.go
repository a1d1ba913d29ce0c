package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"testing"
)

func TestR20OnlyARefusedWriteCountsAsLackOfSpace(t *testing.T) {
	failed := func(op string, err error) error { return &fs.PathError{Op: op, Path: "file", Err: err} }
	write, sync := failed("write", syscall.ENOSPC), failed("sync", syscall.ENOSPC)
	for _, err := range []error{
		write, failed("open", syscall.EDQUOT), &os.LinkError{Op: "rename", Err: syscall.ENOSPC}, fmt.Errorf("saving: %w", errors.Join(write, nil)),
	} {
		if !NoSpace(err) {
			t.Errorf("%v is no lack of space", err)
		}
	}
	for _, err := range []error{
		nil, sync, failed("syncfs", syscall.ENOSPC), failed("close", syscall.EDQUOT), failed("write", syscall.EIO), errors.Join(write, sync), syscall.ENOSPC,
	} {
		if NoSpace(err) {
			t.Errorf("%v is only a lack of space", err)
		}
	}
}
