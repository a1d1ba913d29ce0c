// Package wiretest is a client for tests that sends exactly the request it is given:
// it negotiates no version, follows no leader and never retries.
package wiretest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// patience only turns a hang into an error.
const patience = time.Minute

// ErrClosed says that the server closed the connection instead of replying.
var ErrClosed = errors.New("the server closed the connection")

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("wiretest"))

// Conn is one connection, for one goroutine.
type Conn struct {
	net.Conn
	sent    int32
	awaited []awaited
}

type awaited struct {
	correlationID int32
	resp          kmsg.Response
}

// Dial connects and sends nothing.
func Dial(address string) (*Conn, error) {
	conn, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: conn}, nil
}

// Do is Send, then Receive.
func (c *Conn) Do(req kmsg.Request) (kmsg.Response, error) {
	if err := c.Send(req); err != nil {
		return nil, err
	}
	return c.Receive()
}

// Send writes req in the version that it holds, without waiting for a reply.
func (c *Conn) Send(req kmsg.Request) error {
	c.sent++
	if resp := req.ResponseKind(); ExpectsReply(req) {
		if req.Key() == kmsg.ApiVersions.Int16() && req.GetVersion() > req.MaxVersion() {
			resp.SetVersion(0) // KIP-511
		}
		c.awaited = append(c.awaited, awaited{c.sent, resp})
	}
	_, err := c.Write(formatter.AppendRequest(nil, req, c.sent))
	return nameClosure(err)
}

// ExpectsReply is false only for a Produce with acks=0.
func ExpectsReply(req kmsg.Request) bool {
	produce, ok := req.(*kmsg.ProduceRequest)
	return !ok || produce.Acks != 0
}

// Receive reads one reply, which must answer the oldest request that still lacks one.
func (c *Conn) Receive() (kmsg.Response, error) {
	frame, err := c.readFrame()
	if err != nil {
		return nil, nameClosure(err)
	}
	if len(c.awaited) == 0 {
		return nil, errors.New("a reply came that no request is waiting for")
	}
	next := c.awaited[0]
	c.awaited = c.awaited[1:]
	id, body, err := wire.ParseResponseHeader(frame, next.resp.Key(), next.resp.GetVersion())
	if err != nil {
		return nil, err
	}
	if id != next.correlationID {
		return nil, fmt.Errorf("the reply to request %d came when that to %d was due", id, next.correlationID)
	}
	return next.resp, next.resp.ReadFrom(body)
}

func (c *Conn) readFrame() ([]byte, error) {
	if err := c.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(c, frame)
	return frame, err
}

func nameClosure(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return ErrClosed
	}
	return err
}

// EditBatch returns a changed copy of a well-formed record batch, with the length and
// checksum that suit the change.
func EditBatch(encoded []byte, edit func(*kmsg.RecordBatch)) []byte {
	const lengthEnd, crcStart, crcEnd = 12, 17, 21
	var b kmsg.RecordBatch
	if err := b.ReadFrom(append([]byte(nil), encoded...)); err != nil {
		panic(err)
	}
	edit(&b)
	b.Length = int32(len(b.AppendTo(nil)) - lengthEnd)
	out := b.AppendTo(nil)
	binary.BigEndian.PutUint32(out[crcStart:], crc32.Checksum(out[crcEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return out
}
