package host

import (
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

var fileSystemNames = map[int64]string{
	unix.EXT4_SUPER_MAGIC:      "ext4",
	unix.XFS_SUPER_MAGIC:       "XFS",
	unix.BTRFS_SUPER_MAGIC:     "Btrfs",
	unix.OVERLAYFS_SUPER_MAGIC: "overlayfs",
	unix.TMPFS_MAGIC:           "tmpfs (memory, not a disk)",
}

// Describe names the processor, the memory, the kernel and the file system that holds dataDir.
func Describe(dataDir string) (string, error) {
	processor, err := procField("/proc/cpuinfo", "model name")
	if err != nil {
		processor = runtime.GOARCH // Arm kernels give no name
	}
	memory, err := procBytes("/proc/meminfo", "MemTotal")
	if err != nil {
		return "", err
	}
	var kernel unix.Utsname
	if err := unix.Uname(&kernel); err != nil {
		return "", err
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(dataDir, &disk); err != nil {
		return "", fmt.Errorf("%s: %w", dataDir, err)
	}
	fileSystem, known := fileSystemNames[disk.Type]
	if !known {
		fileSystem = fmt.Sprintf("a file system of type %#x", disk.Type)
	}
	return fmt.Sprintf("%d cores of %s, %.0f GiB of memory, Linux %s, data on %s",
		runtime.NumCPU(), processor, float64(memory)/(1<<30), unix.ByteSliceToString(kernel.Release[:]), fileSystem), nil
}
