package history

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/fxamacker/cbor/v2"
)

const (
	// maxLogBytes is room for some ten thousand ordinary events.
	maxLogBytes = 2 << 20
	// maxEventBytes keeps one huge decision from pushing out all that came before.
	maxEventBytes = maxLogBytes / 4

	blockMagic   = "KTKH"
	blockVersion = 1
	headerBytes  = len(blockMagic) + 1 + 4
)

var decoding = func() cbor.DecMode {
	mode, err := cbor.DecOptions{MaxArrayElements: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	if err != nil {
		panic(err)
	}
	return mode
}()

// Log holds the newest events, encoded. Its zero value is empty.
type Log struct {
	events []cbor.RawMessage
	bytes  int
}

// Add appends an event, and forgets the oldest to make room.
func (l *Log) Add(e Event) {
	data, err := cbor.Marshal(e.fitted())
	if err != nil {
		panic(err) // An Event holds only numbers and texts.
	}
	l.push(data)
}

func (l *Log) push(data []byte) {
	l.events, l.bytes = append(l.events, data), l.bytes+len(data)
	for l.bytes > maxLogBytes {
		l.bytes -= len(l.events[0])
		l.events[0], l.events = nil, l.events[1:]
	}
}

// fitted drops the changes and topics that would take e past maxEventBytes.
func (e Event) fitted() Event {
	const overhead, numberBytes = 16, 5
	room := maxEventBytes - len(e.Cause) - 4*overhead
	for i, c := range e.Changes {
		if room -= overhead + len(c.Text) + numberBytes*len(c.Nodes); room < 0 {
			e.Changes, e.Truncated = e.Changes[:i], true
			return e
		}
		for j, t := range c.Topics {
			if room -= overhead + len(t.Topic) + numberBytes*len(t.Partitions); room >= 0 {
				continue
			}
			e.Changes, e.Truncated = e.Changes[:i:i], true
			if c.Topics = c.Topics[:j]; j > 0 {
				e.Changes = append(e.Changes, c)
			}
			return e
		}
	}
	return e
}

// Saved is the events of a Log at one moment.
type Saved []cbor.RawMessage

// Save is cheap, and its result does not change with l.
func (l *Log) Save() Saved {
	return slices.Clone(l.events)
}

// Restore replaces all that l holds.
func (l *Log) Restore(s Saved) {
	l.events, l.bytes = nil, 0
	for _, data := range s {
		l.push(data)
	}
}

// Find answers a query.
func (s Saved) Find(q Query) (Page, error) {
	page := Page{Events: []Event{}}
	if len(s) > 0 {
		var oldest Event
		if err := decoding.Unmarshal(s[0], &oldest); err != nil {
			return Page{}, err
		}
		page.KeptSinceMillis = oldest.TimeMillis
	}
	for _, data := range slices.Backward(s) {
		var e Event
		if err := decoding.Unmarshal(data, &e); err != nil {
			return Page{}, err
		}
		if !q.narrow(&e) {
			continue
		}
		if page.More = q.Limit > 0 && len(page.Events) == q.Limit; page.More {
			break
		}
		page.Events = append(page.Events, e)
	}
	slices.Reverse(page.Events)
	return page, nil
}

// Write puts s at the start of a raft snapshot, whose checksum covers it.
func (s Saved) Write(w io.Writer) error {
	const arrayHeadBytes = 9
	size := headerBytes + arrayHeadBytes
	for _, data := range s {
		size += len(data)
	}
	// Marshal would leave megabytes in the library's pool, where each later message keeps them alive.
	buffer := bytes.NewBuffer(make([]byte, headerBytes, size))
	if err := cbor.MarshalToBuffer(s, buffer); err != nil {
		return err
	}
	block := buffer.Bytes()
	copy(block, blockMagic)
	block[len(blockMagic)] = blockVersion
	binary.BigEndian.PutUint32(block[len(blockMagic)+1:], uint32(len(block)-headerBytes))
	_, err := w.Write(block)
	return err
}

// ReadSaved takes what Write wrote from the start of r. It finds no events in a snapshot that
// has only an image, or whose block is of a later version: a voter can do without them.
func ReadSaved(r *bufio.Reader) (Saved, error) {
	if start, _ := r.Peek(len(blockMagic)); string(start) != blockMagic {
		return nil, nil
	}
	var header [headerBytes]byte
	var body bytes.Buffer // It grows with the bytes that arrive, not with a damaged length.
	var saved Saved
	_, err := io.ReadFull(r, header[:])
	if err == nil {
		_, err = io.CopyN(&body, r, int64(binary.BigEndian.Uint32(header[len(blockMagic)+1:])))
	}
	if err == nil && header[len(blockMagic)] == blockVersion {
		err = decoding.Unmarshal(body.Bytes(), &saved)
	}
	if err != nil {
		return nil, fmt.Errorf("recent changes: %w", err)
	}
	return saved, nil
}
