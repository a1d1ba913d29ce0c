package restore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/metadata"
)

// StagedFile is the copy of the backup in a controller's directory, while its restore is pending.
const StagedFile = "restore.backup"

const (
	magic         = "KTKB"
	formatVersion = 1
	headerBytes   = len(magic) + 1 + 8 + 8
	sumBytes      = 4
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errForeign = errors.New("it is not a Kontiki metadata backup")
)

// Backup is a cluster's metadata at one moment.
type Backup struct {
	Taken time.Time
	Image *metadata.Image
}

func (b Backup) encode() ([]byte, error) {
	file := bytes.NewBuffer(make([]byte, headerBytes))
	if err := b.Image.WriteSnapshot(file); err != nil {
		return nil, err
	}
	data := file.Bytes()
	header := append([]byte(magic), formatVersion)
	header = binary.BigEndian.AppendUint64(header, uint64(b.Taken.UnixMilli()))
	copy(data, binary.BigEndian.AppendUint64(header, uint64(len(data)+sumBytes)))
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli)), nil
}

// decode reads no further than the header unless that agrees with size.
func decode(r io.Reader, size int64) (Backup, error) {
	header := make([]byte, min(size, int64(headerBytes)))
	if _, err := io.ReadFull(r, header); err != nil {
		return Backup{}, err
	}
	if err := checkHeader(header, size); err != nil {
		return Backup{}, err
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data[copy(data, header):]); err != nil {
		return Backup{}, err
	}
	data, stored := data[:size-sumBytes], binary.BigEndian.Uint32(data[size-sumBytes:])
	if sum := crc32.Checksum(data, castagnoli); sum != stored {
		return Backup{}, fmt.Errorf("it is damaged: its checksum is %08x and should be %08x", sum, stored)
	}
	img, err := metadata.ReadSnapshot(bytes.NewReader(data[headerBytes:]))
	return Backup{time.UnixMilli(int64(binary.BigEndian.Uint64(header[len(magic)+1:]))), img}, err
}

func checkHeader(header []byte, size int64) error {
	switch {
	case size == 0:
		return errors.New("it is empty")
	case !bytes.HasPrefix(header, []byte(magic)):
		return errForeign
	case size < int64(headerBytes+sumBytes):
		return fmt.Errorf("it is cut short: it has only %d bytes", size)
	case header[len(magic)] != formatVersion:
		return fmt.Errorf("it has format version %d, and this release reads %d", header[len(magic)], formatVersion)
	}
	switch length := binary.BigEndian.Uint64(header[headerBytes-8:]); {
	case uint64(size) < length:
		return fmt.Errorf("it is cut short: it has %d of %d bytes", size, length)
	case uint64(size) > length:
		return fmt.Errorf("it is damaged: it has %d bytes and should have %d", size, length)
	}
	return nil
}

// ReadFile reads and checks a whole backup.
func ReadFile(path string) (Backup, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Backup{}, fmt.Errorf("cannot read the backup: %w", err)
	}
	if !info.Mode().IsRegular() {
		return Backup{}, fmt.Errorf("cannot use the backup %s: it is not a regular file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return Backup{}, fmt.Errorf("cannot read the backup: %w", err)
	}
	defer f.Close()
	b, err := decode(f, info.Size())
	if err != nil {
		return Backup{}, fmt.Errorf("cannot use the backup %s: %w", path, err)
	}
	return b, nil
}

// WriteFile durably stores the backup for its owner alone. A crash leaves the old
// file or the new. It replaces only an empty file or a backup of the same cluster,
// which may be a damaged one.
func (b Backup) WriteFile(path string) error {
	if err := b.checkReplaces(path); err != nil {
		return err
	}
	data, err := b.encode()
	if err == nil {
		err = writePrivately(path, data)
	}
	if err != nil {
		return fmt.Errorf("cannot write the backup %s: %w", path, err)
	}
	return nil
}

func (b Backup) checkReplaces(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	old, readErr := ReadFile(path)
	switch {
	case err != nil || errors.Is(readErr, fs.ErrPermission):
		return readErr
	case !info.Mode().IsRegular() || errors.Is(readErr, errForeign):
		return fmt.Errorf("%s exists and is not a backup: give the name of a new file", path)
	case readErr == nil && old.Image.ClusterID() != b.Image.ClusterID():
		return fmt.Errorf("%s is a backup of cluster %.64q, not %.64q: give the name of a new file", path, old.Image.ClusterID(), b.Image.ClusterID())
	}
	return nil
}

// writePrivately differs from vfs.WriteAtomic in the file's mode, and in that calls may overlap.
func writePrivately(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".backup-*"+vfs.TempSuffix)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return vfs.Sync(vfs.OS, filepath.Dir(path))
}
