package logstore

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
	"github.com/kontiki-log/kontiki/metadata"
)

// FaultKind says what a Fault means.
type FaultKind string

// The kinds of Fault. Only the first two cost records that a broker may have acknowledged.
const (
	// FaultRot is batches that have changed, or cannot be read.
	FaultRot FaultKind = "rot"
	// FaultMissing is synced batches that are gone.
	FaultMissing FaultKind = "missing"
	// FaultTorn is what a crash has left of unsynced writes. Open cuts the log there.
	FaultTorn FaultKind = "torn"
	// FaultRebuildable is a file that the store makes again from others.
	FaultRebuildable FaultKind = "rebuildable"
	// FaultIgnored is a folder of segments that Open would not load.
	FaultIgnored FaultKind = "ignored"
)

// Fault is something wrong with a file.
type Fault struct {
	Kind FaultKind
	File string
	// Position is the byte of File at which it begins.
	Position int64
	// From and To bound the offsets that it affects. Either is -1 if there is none, or none is known.
	From, To Offset
	// Cause says what is wrong, for people.
	Cause string
}

// Verified is the outcome of Verify.
type Verified struct {
	// Logs, Segments, Batches and Bytes count what was checked.
	Logs, Segments int
	Batches, Bytes int64
	// Faults is empty if all is well.
	Faults []Fault
}

type verifier struct {
	ctx context.Context
	fs  vfs.FS
	Verified
	state   checkpoint.State       // Of the log directory.
	entries map[ID]*checkpoint.Log // By name and index.
}

// Verify checks a log directory, one log's folder or one segment, as Open and the scrub
// would. It writes nothing, and no store may have the files open.
func Verify(ctx context.Context, fsys vfs.FS, path string) (Verified, error) {
	v := &verifier{ctx: ctx, fs: fsys}
	info, err := fsys.Stat(path)
	if err != nil {
		return Verified{}, err
	}
	if !info.IsDir() {
		base, suffix, ok := segment.ParseName(filepath.Base(path))
		if !ok || suffix != segment.LogSuffix {
			return Verified{}, fmt.Errorf("%s is not a segment: segments have names such as %s.log", path, segment.Name(0))
		}
		v.readState(filepath.Dir(filepath.Dir(path)))
		err = v.log(filepath.Dir(path), base)
		return v.Verified, err
	}
	files, err := fsys.ReadDir(path)
	if err != nil {
		return Verified{}, err
	}
	if slices.ContainsFunc(files, isOfALog) {
		v.readState(filepath.Dir(path))
		err = v.log(path, -1)
	} else {
		err = v.directory(path, files)
	}
	return v.Verified, err
}

func isOfALog(file fs.DirEntry) bool {
	_, suffix, ok := segment.ParseName(file.Name())
	return ok && suffix == segment.LogSuffix || file.Name() == checkpoint.PartitionMetadataFile
}

func (v *verifier) fault(kind FaultKind, file, format string, args ...any) {
	v.Faults = append(v.Faults, Fault{Kind: kind, File: file, From: -1, To: -1, Cause: fmt.Sprintf(format, args...)})
}

func (v *verifier) readState(dir string) {
	v.state.CleanEpoch = metadata.NoBrokerEpoch
	for _, name := range []string{checkpoint.StateFile, checkpoint.StartsFile} {
		path := filepath.Join(dir, name)
		data, err := vfs.ReadFile(v.fs, path)
		if err == nil {
			var state checkpoint.State
			if state, err = checkpoint.Decode(data); err == nil && v.state.Logs == nil {
				v.state = state
			}
		}
		if ignoreMissing(err) != nil {
			v.fault(FaultRebuildable, path, "%v", err)
		}
	}
	v.entries = make(map[ID]*checkpoint.Log, len(v.state.Logs))
	for i, l := range v.state.Logs {
		v.entries[ID{Name: l.Name, Partition: metadata.PartitionID{Index: l.Partition}}] = &v.state.Logs[i]
	}
}

func (v *verifier) stoppedCleanly() bool { return v.state.CleanEpoch != metadata.NoBrokerEpoch }

// compare is for a file that is made from the checkpoint, which only a clean shutdown leaves up to date.
func (v *verifier) compare(path string, want []byte) {
	if data, _ := vfs.ReadFile(v.fs, path); v.stoppedCleanly() && string(data) != string(want) {
		v.fault(FaultRebuildable, path, "it does not match %s", checkpoint.StateFile)
	}
}

func (v *verifier) directory(path string, files []fs.DirEntry) error {
	v.readState(path)
	for _, file := range checkpoint.OffsetFiles {
		v.compare(filepath.Join(path, file.Name), file.Encode(v.state))
	}
	present, known := map[string]bool{}, false
	for _, file := range files {
		name, folder := file.Name(), filepath.Join(path, file.Name())
		known = known || name == "meta.properties" || name == checkpoint.StateFile
		if !file.IsDir() && file.Type() != fs.ModeSymlink {
			continue
		}
		if _, ok := parseFolder(name); ok {
			if err := v.log(folder, -1); err != nil {
				return err
			}
			present[name], known = true, true
		} else if deletedFolder.MatchString(name) || futureFolder.MatchString(name) {
			present[name[:strings.LastIndexByte(name, '.')]] = true
		} else if inside, _ := v.fs.ReadDir(folder); slices.ContainsFunc(inside, isOfALog) {
			v.fault(FaultIgnored, folder, "a broker does not load a folder of this name; to check it, give its path")
			known = true
		}
	}
	if !known {
		return fmt.Errorf("%s is neither a log directory nor a partition's folder: give one of log.dirs", path)
	}
	for _, l := range v.state.Logs {
		if name := (ID{Name: l.Name, Partition: metadata.PartitionID{Index: l.Partition}}).String(); !present[name] && l.Start < l.RecoveryPoint {
			v.Faults = append(v.Faults, Fault{FaultMissing, filepath.Join(path, name), 0, Offset(l.Start), Offset(l.RecoveryPoint), "the folder is missing"})
		}
	}
	return nil
}
