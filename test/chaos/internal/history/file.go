package history

import (
	"compress/gzip"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
)

// Save writes h to a file that Open of the same build can read.
func (h *History) Save(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	packed, _ := gzip.NewWriterLevel(file, gzip.BestSpeed) // It fails only for an unknown level.
	return errors.Join(gob.NewEncoder(packed).Encode(h), packed.Close(), file.Close())
}

// Open reads a file that Save wrote.
func Open(path string) (*History, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	h := new(History)
	packed, err := gzip.NewReader(file)
	if err == nil {
		err = gob.NewDecoder(packed).Decode(h)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a history: %w", path, err)
	}
	return h, nil
}
