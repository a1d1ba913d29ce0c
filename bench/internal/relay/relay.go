// Package relay is the least that a replicated log could do: processes in a row, each of which
// receives a block over TCP, checks its checksum, appends it to a file and passes it on by sendfile.
// Three of them make as many receives, writes and sends as three brokers with one consumer.
package relay

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// BlockBytes is the size of every block.
const BlockBytes = 1 << 20

// fileVariable, in its environment, makes a program a relay and names its file.
const fileVariable = "KONTIKI_BENCH_RELAY_FILE"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A block starts with the checksum of the rest.
func seal(block []byte) { binary.BigEndian.PutUint32(block, crc32.Checksum(block[4:], castagnoli)) }

func isWhole(block []byte) bool {
	return binary.BigEndian.Uint32(block) == crc32.Checksum(block[4:], castagnoli)
}

// MainIfAsked does not return in a process that Start began. A program that uses Start calls it first.
func MainIfAsked() {
	path := os.Getenv(fileVariable)
	if path == "" {
		return
	}
	if err := forward(unix.Stdin, unix.Stdout, path); err != nil {
		fmt.Fprintln(os.Stderr, "relay:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// forward makes three blocking calls for each block, until its input ends.
func forward(in, out int, path string) error {
	if err := errors.Join(unix.SetNonblock(in, false), unix.SetNonblock(out, false)); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	block, fd := make([]byte, BlockBytes), int(file.Fd())
	for offset := int64(0); ; {
		err := whole(func(done int) (int, error) {
			n, _, err := unix.Recvfrom(in, block[done:], unix.MSG_WAITALL)
			return n, err
		})
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("receiving: %w", err)
		}
		if !isWhole(block) {
			return fmt.Errorf("the block at %d fails its checksum", offset)
		}
		if _, err := file.Write(block); err != nil {
			return err
		}
		if err := whole(func(done int) (int, error) { return unix.Sendfile(out, fd, &offset, BlockBytes-done) }); err != nil {
			return fmt.Errorf("sending: %w", err)
		}
	}
}

// whole repeats a call until it has moved a block.
func whole(move func(done int) (int, error)) error {
	for done := 0; done < BlockBytes; {
		switch n, err := move(done); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case n == 0:
			return io.EOF
		default:
			done += n
		}
	}
	return nil
}
