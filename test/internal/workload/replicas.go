package workload

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Segments lists the segment files in a partition's folder, oldest first.
func Segments(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	var paths []string
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".log") {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths, err
}

// ReadLog returns the bytes of a partition's segments, joined.
func ReadLog(folder string) ([]byte, error) {
	paths, err := Segments(folder)
	if err != nil {
		return nil, err
	}
	var log []byte
	for _, path := range paths {
		segment, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		log = append(log, segment...)
	}
	return log, nil
}

// CompareReplicas returns an error unless the folders' segments hold the same bytes.
// Where one segment ends and the next begins is each replica's own choice.
func CompareReplicas(first string, others ...string) error {
	want, err := ReadLog(first)
	if err != nil {
		return err
	}
	for _, other := range others {
		got, err := ReadLog(other)
		if err != nil {
			return err
		}
		if !bytes.Equal(got, want) {
			at := 0
			for at < min(len(got), len(want)) && got[at] == want[at] {
				at++
			}
			return fmt.Errorf("%s (%d bytes) and %s (%d bytes) differ from byte %d", first, len(want), other, len(got), at)
		}
	}
	return nil
}
