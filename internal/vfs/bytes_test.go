package vfs

import "testing"

func TestBytesPrintForPeople(t *testing.T) {
	for size, want := range map[Bytes]string{0: "0 B", 1023: "1023 B", 1536: "1.5 KiB", 128 << 20: "128.0 MiB", 1<<63 - 1: "8.0 EiB"} {
		if got := size.String(); got != want {
			t.Errorf("%d prints as %q, want %q", int64(size), got, want)
		}
	}
}
