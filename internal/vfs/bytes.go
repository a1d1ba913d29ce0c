package vfs

import "fmt"

// Bytes is a size that prints for people, as in "1.5 GiB".
type Bytes int64

func (b Bytes) String() string {
	size, unit := float64(b), ""
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"} {
		if size < 1024 {
			break
		}
		size, unit = size/1024, larger
	}
	if unit == "" {
		return fmt.Sprintf("%d B", int64(b))
	}
	return fmt.Sprintf("%.1f %s", size, unit)
}
