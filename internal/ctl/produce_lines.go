package ctl

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const byteOrderMark = "\uFEFF"

// lineFormat turns lines into records.
type lineFormat struct {
	template     kgo.Record
	keySeparator []byte
	maxBytes     int
}

// scan passes each line's record to emit, until emit returns false.
func (f lineFormat) scan(in io.Reader, emit func(line int, record *kgo.Record) bool) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, min(f.maxBytes, 64<<10)), f.maxBytes)
	line := 1
	for ; lines.Scan(); line++ {
		record := f.template
		record.Value = append([]byte{}, lines.Bytes()...)
		if line == 1 {
			record.Value = bytes.TrimPrefix(record.Value, []byte(byteOrderMark))
		}
		if len(f.keySeparator) > 0 {
			var found bool
			if record.Key, record.Value, found = bytes.Cut(record.Value, f.keySeparator); !found {
				return fmt.Errorf("line %d has no key separator %q", line, f.keySeparator)
			}
		}
		if !emit(line, &record) {
			return nil
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return f.tooLong(line)
	}
	return lines.Err()
}

func (f lineFormat) tooLong(line int) error {
	return fmt.Errorf("line %d does not fit a batch of %d bytes; shorten it, or raise the topic's max.message.bytes", line, f.maxBytes)
}

// lateLine is a line whose delivery timed out.
type lateLine struct {
	line      int
	partition int32
}

func (l *lateLine) Error() string {
	return fmt.Sprintf("line %d was not acknowledged in time, and may or may not be written", l.line)
}

// refusal words the failure to write a line.
func (f lineFormat) refusal(line int, partition int32, err error) error {
	code, answered := errors.AsType[*kerr.Error](err)
	switch {
	case errors.Is(err, kerr.MessageTooLarge):
		return f.tooLong(line)
	case !answered || code.Retriable: // The client retries these until the time is up.
		return &lateLine{line, partition}
	}
	return fmt.Errorf("line %d: %w", line, err)
}

// produceLines writes in's lines until they end, one fails, or ctx ends. It
// waits for the fate of all that it has read, and returns how many were written.
func produceLines(ctx context.Context, client *kgo.Client, in io.Reader, format lineFormat) (int, error) {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	var (
		sending         sync.Mutex // Held around Produce, so that none follows the flush.
		sent            int
		written, failed int // These and failure belong to the promises, which run one at a time.
		failure         error
		promises        sync.WaitGroup
	)
	// A read of standard input cannot be interrupted, so its goroutine may be left behind.
	scanned := make(chan error, 1)
	go func() {
		scanned <- format.scan(in, func(line int, record *kgo.Record) bool {
			sending.Lock()
			defer sending.Unlock()
			if reading.Err() != nil {
				return false
			}
			sent++
			promises.Add(1)
			client.Produce(context.Background(), record, func(record *kgo.Record, err error) {
				defer promises.Done()
				if err == nil {
					written++
					return
				}
				if failure == nil || line < failed {
					failed, failure = line, format.refusal(line, record.Partition, err)
				}
				stopReading()
			})
			return true
		})
	}()

	var inputErr error
	select {
	case inputErr = <-scanned:
	case <-reading.Done():
	}
	if ctx.Err() != nil && !isTerminal(in) { // At a terminal, Ctrl-C is a usual way to end the input.
		inputErr = errors.New("interrupted before the end of the input")
	}
	sending.Lock()
	defer sending.Unlock()
	stopReading()
	flushErr := client.Flush(context.Background()) // Bounded by the delivery timeout.
	promises.Wait()
	if err := cmp.Or(failure, inputErr, flushErr); err != nil {
		return written, fmt.Errorf("%w (wrote %d of the %s sent)", err, written, count(sent, "record"))
	}
	return written, nil
}
