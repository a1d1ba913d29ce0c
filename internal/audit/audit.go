// Package audit records who was denied what, and who changed what.
//
// Recording never waits for the disk or for the node's log: a goroutine, which lives only while there is
// something to write, does that. What a Log holds is bounded, and it says how much it has left out.
package audit

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	// In each period a denial is recorded once, and only so many of them. No one principal can use up the room.
	period              = 10 * time.Second
	denialsPerPrincipal = 100
	denialsInAll        = 1000

	// maxPending is room for several of the largest requests that change something.
	maxPending   = 100_000
	maxTextBytes = 512
)

// Origin is a request, and who made it.
type Origin struct {
	Request   string
	Principal string
	Address   netip.Addr
}

// Denial is an operation that was refused.
type Denial struct {
	Origin
	Operation, ResourceType, Resource string
}

type entry struct {
	level   hclog.Level
	message string
	fields  []any
}

// Log is a node's audit log.
type Log struct {
	logger hclog.Logger
	file   string
	level  hclog.Level
	writer sync.WaitGroup

	mu              sync.Mutex
	pending         []entry
	writing, closed bool
	periodEnd       time.Time
	recorded        map[Denial]bool
	byPrincipal     map[string]int
	leftOut         struct{ denials, changes int }
	summary         *time.Timer // runs while something has been left out
}

// Open returns a Log that writes to logger or, if file is not empty, appends what is of at least that level there.
func Open(logger hclog.Logger, file string, level hclog.Level) (*Log, error) {
	l := &Log{logger: logger, file: file, level: level, recorded: map[Denial]bool{}, byPrincipal: map[string]int{}}
	if file != "" {
		if err := l.appendToFile(nil); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// Denied records a denial, unless there have been too many.
func (l *Log) Denied(d Denial) {
	d.Principal, d.Resource = clip(d.Principal), clip(d.Resource)
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !now.Before(l.periodEnd) {
		l.periodEnd = now.Add(period)
		clear(l.recorded)
		clear(l.byPrincipal)
	}
	if l.recorded[d] || l.byPrincipal[d.Principal] == denialsPerPrincipal || len(l.recorded) == denialsInAll || len(l.pending) >= maxPending {
		l.leaveOut(&l.leftOut.denials)
		return
	}
	l.recorded[d] = true
	l.byPrincipal[d.Principal]++
	l.add(entry{hclog.Warn, "denied", d.fields("operation", d.Operation, "resource_type", d.ResourceType, "resource", d.Resource)})
}

// Changed records an attempt at a change. details alternate names and values, and must hold no secret.
func (l *Log) Changed(by Origin, outcome string, details ...any) {
	e := entry{hclog.Info, "change", append(by.fields(details...), "outcome", outcome)}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) >= maxPending {
		l.leaveOut(&l.leftOut.changes)
		return
	}
	l.add(e)
}

// fields turns all but numbers and flags into text that the logger will escape, and that shares nothing with a request.
func (o Origin) fields(details ...any) []any {
	fields := slices.Concat([]any{"request", o.Request, "principal", o.Principal, "address", o.Address}, details)
	for i := 1; i < len(fields); i += 2 {
		switch fields[i].(type) {
		case bool, int, int16, int32, int64:
		default:
			fields[i] = hclog.Quote(clip(fmt.Sprint(fields[i])))
		}
	}
	return fields
}

func clip(text string) string {
	const cut = "..."
	if len(text) <= maxTextBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxTextBytes-len(cut)], "") + cut
}

func (l *Log) leaveOut(count *int) {
	*count++
	if l.summary == nil && !l.closed {
		l.summary = time.AfterFunc(period, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.summarise()
		})
	}
}

func (l *Log) summarise() {
	if l.summary == nil {
		return
	}
	l.summary.Stop()
	l.add(entry{hclog.Warn, "left out of the audit log, as repeats or as too many", []any{"denials", l.leftOut.denials, "changes", l.leftOut.changes}})
	l.summary, l.leftOut.denials, l.leftOut.changes = nil, 0, 0
}

func (l *Log) add(e entry) {
	if l.closed {
		return
	}
	if l.pending = append(l.pending, e); !l.writing {
		l.writing = true
		l.writer.Go(func() {
			for entries := l.take(); len(entries) > 0; entries = l.take() {
				l.write(entries)
			}
		})
	}
}

func (l *Log) take() (entries []entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries, l.pending = l.pending, nil
	l.writing = len(entries) > 0
	return entries
}

func (l *Log) write(entries []entry) {
	if l.file != "" {
		err := l.appendToFile(entries)
		if err == nil {
			return
		}
		l.logger.Error("cannot write the audit log's file, so its entries follow here", "error", err)
	}
	writeTo(l.logger, entries)
}

func writeTo(logger hclog.Logger, entries []entry) {
	for _, e := range entries {
		logger.Log(e.level, e.message, e.fields...)
	}
}

// appendToFile opens the file each time, so that it can be rotated by renaming it.
func (l *Log) appendToFile(entries []entry) error {
	var lines bytes.Buffer
	writeTo(hclog.New(&hclog.LoggerOptions{Name: l.logger.Name(), Level: l.level, Output: &lines, JSONFormat: true}), entries)
	file, err := os.OpenFile(l.file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(lines.Bytes())
	return cmp.Or(err, file.Close())
}

// Close returns once all that was recorded has been written. Nothing is recorded afterwards.
func (l *Log) Close() {
	l.mu.Lock()
	l.summarise()
	l.closed = true
	l.mu.Unlock()
	l.writer.Wait()
}
