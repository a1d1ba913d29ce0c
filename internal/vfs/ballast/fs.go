package ballast

import (
	"os"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

// Claim is how much of the ballast the bytes of a file may use.
type Claim int

// Half is for what frees no space, and All for what a deletion needs.
const (
	None Claim = iota
	Half
	All
)

// FS returns a file system that draws on the ballast for new names, and for each file's bytes as far as it has a claim.
func (b *Ballast) FS(claim func(path string) Claim) vfs.FS { return drawingFS{b.fs, b, claim} }

type drawingFS struct {
	vfs.FS
	ballast *Ballast
	claim   func(path string) Claim
}

func (d drawingFS) OpenFile(path string, flag int) (file vfs.File, err error) {
	err = d.ballast.Retry(All, func() error {
		file, err = d.FS.OpenFile(path, flag)
		return err
	})
	if err != nil || flag == os.O_RDONLY || d.claim(path) == None {
		return file, err
	}
	return drawingFile{file, d.ballast, d.claim(path)}, nil
}

func (d drawingFS) Mkdir(path string) error {
	return d.ballast.Retry(Half, func() error { return d.FS.Mkdir(path) })
}

func (d drawingFS) Rename(from, to string) error {
	return d.ballast.Retry(All, func() error { return d.FS.Rename(from, to) })
}

type drawingFile struct {
	vfs.File
	ballast *Ballast
	claim   Claim
}

func (f drawingFile) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.ballast.Retry(f.claim, func() error {
		n, err = f.File.WriteAt(p, offset)
		return err
	})
	return n, err
}
