package ctl

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/batch"
)

// defaultBatchLimit is the default of kontiki.batch.max.expanded.bytes.
const defaultBatchLimit = 128 << 20

// segmentName matches a segment, one that is being cleaned or deleted too.
var segmentName = regexp.MustCompile(`^\d{20}\.log\b`)

func logCommand() *cobra.Command {
	return noun("log", "Inspect a partition's files", logDumpCommand(), logVerifyCommand())
}

type dumpFlags struct {
	noRecords, asJSON                   bool
	offsetsDecoder, transactionsDecoder bool
	limit                               int
}

func logDumpCommand() *cobra.Command {
	var f dumpFlags
	cmd := &cobra.Command{
		Use:   "dump FILE...",
		Short: "Print and check the batches and records of segments on disk",
		Long: `Print and check the batches and records of segments (.log files). It needs no broker and changes nothing.

Each segment, batch, record and fault is a line; with --json, an object whose "type" says which. Keys and values are quoted
with escapes, or in JSON given as kctl consume gives them. Transaction markers are decoded. So are offset commits and classic
groups if the segment's directory is one of __consumer_offsets, and transactions' states if it is one of __transaction_state.

A .txnindex file gives a line for each aborted transaction, and a .snapshot file one for each batch that it remembers of a producer.

A fault is reported with its position in the file, and kctl fails once it has printed all that is readable. It reads on
after a batch with a wrong CRC, and stops where it cannot find the next batch. The last batch of a segment that a broker is
writing may seem torn.`,
		Example: `  kctl log dump /var/lib/kontiki/orders-0/00000000000000000000.log
  kctl log dump --no-records /var/lib/kontiki/orders-0/*.log
  kctl log dump /var/lib/kontiki/orders-0/*.txnindex /var/lib/kontiki/orders-0/*.snapshot
  kctl log dump --json 00000000000000000000.log | jq 'select(.type == "record") | .value'`,
		Args: operands(1, math.MaxInt),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.noRecords, "no-records", false, "check the records, but print only the batches")
	flags.BoolVar(&f.offsetsDecoder, "offsets-decoder", false, "decode the records as those of __consumer_offsets, wherever the file is")
	flags.BoolVar(&f.transactionsDecoder, "transaction-log-decoder", false, "decode the records as those of __transaction_state, wherever the file is")
	demand(cmd, atMostOne, "offsets-decoder", "transaction-log-decoder")
	flags.IntVar(&f.limit, "max-batch-bytes", defaultBatchLimit, "the most `BYTES` that a batch may take, on disk or expanded")
	jsonFlag(cmd, &f.asJSON)
	return cmd
}

func (f *dumpFlags) run(cmd *cobra.Command, paths []string) error {
	if f.limit < batch.HeaderBytes {
		return fmt.Errorf("--max-batch-bytes %d: the least is %d", f.limit, batch.HeaderBytes)
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	var failures []error
	for _, path := range paths {
		err := f.dumpFile(cmd.Context(), dumpFormat{out, f.asJSON}, path)
		if cmd.Context().Err() != nil {
			return cmp.Or(out.Flush(), errors.New("interrupted before the end of the segment"))
		}
		if err := out.Flush(); err != nil {
			return err
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func (f *dumpFlags) dumpFile(ctx context.Context, format dumpFormat, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a directory; name its segments, as in %s", path, filepath.Join(path, "*.log"))
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	d := segmentDump{dumpFlags: *f, format: format, path: path}
	if dump, ok := sidecars[filepath.Ext(path)]; ok {
		return d.conclude(cmp.Or(format.file(filepath.Ext(path)[1:], path), dump(format, bufio.NewReader(file))))
	}
	if folder := filepath.Base(filepath.Dir(absolute)); !f.offsetsDecoder && !f.transactionsDecoder {
		d.offsetsDecoder, d.transactionsDecoder = strings.HasPrefix(folder, offsetsTopic+"-"), strings.HasPrefix(folder, transactionsTopic+"-")
	}
	return d.run(ctx, file)
}

// segmentDump is the dump of one file.
type segmentDump struct {
	dumpFlags
	format     dumpFormat
	path       string
	nextOffset int64 // After the last sound batch.
	first      *damage
	faults     int
}

func (d *segmentDump) run(ctx context.Context, file io.Reader) error {
	segment := segmentReader{in: bufio.NewReaderSize(file, 64<<10), limit: d.limit}
	if !segmentName.MatchString(filepath.Base(d.path)) {
		header, _ := segment.in.Peek(batch.HeaderBytes) // A failure to read comes again below.
		if _, _, err := batch.Next(header); len(header) < batch.HeaderBytes || err != nil && !errors.Is(err, batch.ErrShort) {
			return fmt.Errorf("%s is not a log segment: it does not start with a record batch; segments have names such as %020d.log", d.path, 0)
		}
	}
	err := d.format.file("segment", d.path)
	for err == nil {
		position := segment.position
		var b batch.Batch
		if b, err = segment.next(); err == nil {
			err = cmp.Or(ctx.Err(), d.batch(b, position))
		}
	}
	return d.conclude(err)
}

// conclude takes what ended the reading, and sums up the faults.
func (d *segmentDump) conclude(err error) error {
	if fault, ok := errors.AsType[*damage](err); ok {
		err = d.report(fault)
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case d.faults > 1:
		return fmt.Errorf("%s is damaged in %d places, first %w", d.path, d.faults, d.first)
	case d.faults == 1:
		return fmt.Errorf("%s is damaged %w", d.path, d.first)
	}
	return nil
}

// batch prints b with its faults, and fails only if it cannot.
func (d *segmentDump) batch(b batch.Batch, position int64) error {
	crcErr := b.CheckCRC()
	if err := d.format.batch(newDumpedBatch(b, position, crcErr == nil)); err != nil {
		return err
	}
	if crcErr != nil {
		return d.report(&damage{position, crcErr.Error()})
	}
	expected := d.nextOffset
	if d.nextOffset = b.NextOffset(); b.BaseOffset() < expected { // The CRC does not cover the offset.
		if err := d.report(&damage{position, fmt.Sprintf("the offsets go back from %d to %d", expected, b.BaseOffset())}); err != nil {
			return err
		}
	}
	for r, err := range b.Records(d.limit) {
		if err != nil {
			return d.report(&damage{position, err.Error()})
		}
		if d.noRecords {
			continue
		}
		if err := d.format.record(r, d.decode(b, r)); err != nil {
			return err
		}
	}
	return nil
}

func (d *segmentDump) decode(b batch.Batch, r batch.Record) any {
	switch {
	case b.IsControl():
		return decodeMarker(r)
	case d.offsetsDecoder:
		return decodeGroupRecord(r)
	case d.transactionsDecoder:
		return decodeTransaction(r)
	}
	return nil
}

func (d *segmentDump) report(fault *damage) error {
	d.first = cmp.Or(d.first, fault)
	d.faults++
	return d.format.damage(fault)
}
