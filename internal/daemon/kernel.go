package daemon

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// KernelRelease is that of the running kernel, as uname -r prints it.
func KernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // It fails only for a bad pointer.
	return unix.ByteSliceToString(name.Release[:])
}

// CheckKernel says what a broker risks on a kernel of this release, if anything.
// That is for a warning, since a vendor's kernel may have the fix under an older number.
func CheckKernel(release string) error {
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err == nil && slices.Compare([]int{major, minor}, []int{5, 8}) >= 0 {
		return nil
	}
	return fmt.Errorf("a broker needs Linux 5.8 or later, and this is %q: syncfs may not report a failed write, so lost records could count as synced", release)
}
