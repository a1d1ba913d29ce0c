package ballast

import (
	"os"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

// FS returns a file system that draws on the ballast for new names, and for writes
// to the files that are essential.
func (b *Ballast) FS(essential func(path string) bool) vfs.FS { return drawingFS{b.fs, b, essential} }

type drawingFS struct {
	vfs.FS
	ballast   *Ballast
	essential func(path string) bool
}

func (d drawingFS) OpenFile(path string, flag int) (file vfs.File, err error) {
	err = d.ballast.Retry(func() error {
		file, err = d.FS.OpenFile(path, flag)
		return err
	})
	if err != nil || flag == os.O_RDONLY || !d.essential(path) {
		return file, err
	}
	return drawingFile{file, d.ballast}, nil
}

func (d drawingFS) Mkdir(path string) error {
	return d.ballast.RetrySparingly(func() error { return d.FS.Mkdir(path) })
}

func (d drawingFS) Rename(from, to string) error {
	return d.ballast.Retry(func() error { return d.FS.Rename(from, to) })
}

type drawingFile struct {
	vfs.File
	ballast *Ballast
}

func (f drawingFile) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.ballast.Retry(func() error {
		n, err = f.File.WriteAt(p, offset)
		return err
	})
	return n, err
}
