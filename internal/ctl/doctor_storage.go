package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/vfs"
)

const (
	// slowSync is well past a spinning disk's, and a twentieth of the default election timeout.
	slowSync = 50 * time.Millisecond
	// leastFree is one segment of the default size.
	leastFree = 1 << 30
)

type diskFacts struct {
	// device names the whole disk where the kernel tells it, so that two partitions of one compare equal.
	device     string
	magic      uint32
	size, free int64
}

const (
	inMemory    = "which loses everything at a reboot"
	overNetwork = "where a lost connection stalls the node, and locks and fsync may not hold"
	unjournaled = "which a power cut can corrupt"
)

var fileSystems = map[uint32]struct{ name, drawback string }{
	unix.EXT4_SUPER_MAGIC:      {"ext4", ""},
	unix.XFS_SUPER_MAGIC:       {"xfs", ""},
	unix.BTRFS_SUPER_MAGIC:     {"btrfs", ""},
	unix.F2FS_SUPER_MAGIC:      {"f2fs", ""},
	0x2fc12fc1:                 {"zfs", ""},
	unix.TMPFS_MAGIC:           {"tmpfs", inMemory},
	unix.RAMFS_MAGIC:           {"ramfs", inMemory},
	unix.OVERLAYFS_SUPER_MAGIC: {"overlayfs", "which is thrown away with its container"},
	unix.NFS_SUPER_MAGIC:       {"nfs", overNetwork},
	unix.CIFS_SUPER_MAGIC:      {"cifs", overNetwork},
	unix.SMB2_SUPER_MAGIC:      {"smb", overNetwork},
	unix.CEPH_SUPER_MAGIC:      {"cephfs", overNetwork},
	unix.V9FS_MAGIC:            {"9p", overNetwork},
	unix.FUSE_SUPER_MAGIC:      {"fuse", "where locks and fsync may not hold"},
	unix.MSDOS_SUPER_MAGIC:     {"fat", unjournaled},
	unix.EXFAT_SUPER_MAGIC:     {"exfat", unjournaled},
}

func readDiskFacts(dir string) (diskFacts, error) {
	var file unix.Stat_t
	var system unix.Statfs_t
	if err := cmp.Or(unix.Stat(dir, &file), unix.Statfs(dir, &system)); err != nil {
		return diskFacts{}, err
	}
	device := fmt.Sprintf("%d:%d", unix.Major(file.Dev), unix.Minor(file.Dev))
	if path, err := filepath.EvalSymlinks("/sys/dev/block/" + device); err == nil {
		if _, err := os.Stat(filepath.Join(path, "partition")); err == nil {
			path = filepath.Dir(path)
		}
		device = filepath.Base(path)
	}
	space, err := vfs.OS.Space(dir)
	return diskFacts{device, uint32(system.Type), space.TotalBytes, space.UsableBytes}, err
}

// measureSync returns the median time to append a page and sync it.
func measureSync(dir string) (time.Duration, error) {
	file, err := os.CreateTemp(dir, ".doctor-")
	if err != nil {
		return 0, err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil { // First, so that a kill leaves nothing.
		return 0, err
	}
	var times []time.Duration
	for began := time.Now(); len(times) == 0 || len(times) < 9 && time.Since(began) < 10*slowSync; {
		start := time.Now()
		_, err := file.Write(make([]byte, 4096))
		if err = cmp.Or(err, file.Sync()); err != nil {
			return 0, err
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}

func clusterOfDirectories(dirs []datadir.Status) string {
	for _, dir := range dirs {
		if dir.Identity != nil {
			return dir.Identity.ClusterID
		}
	}
	return ""
}

func (e *examination) storage(dirs []datadir.Status) (found checks) {
	firstOn := map[string]datadir.Status{}
	for _, dir := range dirs {
		found = append(found, e.format(dir, clusterOfDirectories(dirs))...)
		existing := dir.Path
		for _, err := os.Stat(existing); errors.Is(err, fs.ErrNotExist); _, err = os.Stat(existing) {
			existing = filepath.Dir(existing)
		}
		facts, err := e.disk(existing)
		if err != nil {
			continue // What cannot be looked at could not be read either, and that has been reported.
		}
		found = slices.Concat(found, e.writing(dir, existing), facts.judgeFileSystem(dir.Path), e.space(dir, facts), judgePlace(dir.Path))
		switch other, shared := firstOn[facts.device]; {
		case !shared:
			firstOn[facts.device] = dir
		case other.Role == dir.Role:
			found.add(health.Warning, "shared-device", fmt.Sprintf("%s and %s are both on device %s, so they fail together", other.Path, dir.Path, facts.device),
				"check that each disk is mounted, or list one directory for each disk in log.dirs")
		default:
			found.add(health.Warning, "shared-device", fmt.Sprintf("the metadata log shares device %s with partitions, whose traffic can delay it", facts.device),
				"on a busy cluster, put metadata.log.dir on a disk of its own")
		}
	}
	return found
}

func (e *examination) format(dir datadir.Status, clusterID string) (found checks) {
	switch {
	case dir.Problem == nil:
		found.pass("directory", "%s is formatted for %s %d of cluster %s", dir.Path, dir.Role, dir.Identity.NodeID, dir.Identity.ClusterID)
	case errors.Is(dir.Problem, datadir.ErrUnformatted):
		what, flags := dir.Path+" is not formatted", "ID"
		if _, err := os.Stat(dir.Path); err != nil {
			what = dir.Path + " does not exist"
		}
		if clusterID != "" {
			flags = shellWord(clusterID) + " --ignore-formatted"
		}
		remedy := "check that its disk is mounted; if it is new, run `kctl storage format " + e.fileFlags() + " --cluster-id " + flags + "`"
		if dir.Role == config.RoleController {
			remedy += ", with --no-initial-controllers if the cluster is already running"
		}
		found.add(health.Problem, "unformatted", what, remedy)
	default:
		// These errors end in their remedy.
		text := dir.Problem.Error()
		end := max(strings.LastIndex(text, ": "), 0)
		found.add(health.Problem, "directory", text[:end], strings.TrimPrefix(text[end:], ": "))
	}
	return found
}

// writing tries a write in existing, which is dir or the parent that it would be made in.
func (e *examination) writing(dir datadir.Status, existing string) (found checks) {
	switch took, err := e.syncTime(existing); {
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		found.add(health.Problem, "unwritable", fmt.Sprintf("cannot write in %s: %s", existing, plainCause(err)), "free some space there, or use a larger disk")
	case err != nil:
		found.add(health.Problem, "unwritable", fmt.Sprintf("cannot write in %s: %s", existing, plainCause(err)),
			fmt.Sprintf("mount the disk for writing, and give the directory to the node's user: `mkdir -p %s && chown -R kontiki: %[1]s`", shellWord(dir.Path)))
	case took > slowSync:
		slowed := "rolling segments and stopping"
		if dir.Role == config.RoleController {
			slowed = "every election and change of metadata"
		}
		found.add(health.Warning, "fsync", fmt.Sprintf("an fsync in %s takes %v, which slows %s", existing, took.Round(time.Millisecond), slowed),
			fmt.Sprintf("use a disk that takes under %v, or stop what else is writing to it", slowSync))
	default:
		found.pass("fsync", "%s is writable, and an fsync takes %v", existing, took.Round(time.Microsecond))
	}
	return found
}

func (d diskFacts) judgeFileSystem(path string) (found checks) {
	system := fileSystems[d.magic]
	if system.drawback != "" {
		found.add(health.Warning, "file-system", fmt.Sprintf("%s is on %s, %s", path, system.name, system.drawback), "put it on a local disk with xfs or ext4")
	} else {
		found.pass("file-system", "%s is on %s, on device %s", path, cmp.Or(system.name, fmt.Sprintf("a file system of type %#x", d.magic)), d.device)
	}
	return found
}

func (e *examination) space(dir datadir.Status, d diskFacts) (found checks) {
	space := fmt.Sprintf("%s has %v free, of %v", dir.Path, vfs.Bytes(d.free), vfs.Bytes(d.size))
	reserve := config.DiskReserve(config.DiskReserveBytes.Get(e.cfg), d.size)
	switch {
	case dir.Role == config.RoleBroker && d.free < reserve:
		found.add(health.Problem, "disk-full", fmt.Sprintf("%s, so producers would be refused: the reserve is %v", space, vfs.Bytes(reserve)),
			"remove other files, use a larger disk, or lower "+config.DiskReserveBytes.Name)
	case d.free < max(leastFree, d.size/10):
		found.add(health.Warning, "free-space", space, "keep a tenth of the disk free, and at least 1 GiB: remove other files, or use a larger disk")
	default:
		found.pass("free-space", "%s", space)
	}
	return found
}

func judgePlace(path string) (found checks) {
	for _, top := range []string{"/tmp/", "/var/tmp/"} {
		if strings.HasPrefix(path, top) {
			found.add(health.Warning, "temporary-directory", path+" may be cleared by the system, and is out of sight of Kontiki's systemd units",
				"keep data under /var/lib/kontiki or on a data disk")
		}
	}
	return found
}

// remoteDirectory checks a remote store that is a file system. A broker with logs starts without it, and only says so in its log.
func (e *examination) remoteDirectory() (found checks) {
	at, err := config.ParseRemoteURL(config.RemoteURL.Get(e.cfg))
	if err != nil || at.Dir == "" || !config.RemoteStorageEnable.Get(e.cfg) || !e.cfg.HasRole(config.RoleBroker) {
		return nil
	}
	if _, err := e.syncTime(at.Dir); err != nil {
		found.add(health.Problem, "remote-store", fmt.Sprintf("cannot write in the remote store %s: %s", at.Dir, plainCause(err)),
			"mount or create it for the node's user, or correct "+config.RemoteURL.Name)
	} else {
		found.pass("remote-store", "the remote store %s is writable", at.Dir)
	}
	return found
}
