package reactor

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// divertingByte is the least first byte that would make a frame's length negative.
const divertingByte = 0x80

var (
	errDivertedStranger = errors.New("it began another protocol, such as that between controllers, without logging in; give it this listener's security settings")
	errNobodyMayDivert  = errors.New("it began another protocol, which nobody may speak on this listener")
)

// Diverted is what Options.Divert is given. It carries on the connection's TLS session, if any.
type Diverted struct {
	net.Conn
	// From is what the connection was until now.
	From *Conn
}

// divert hands over a connection that is owed nothing, or closes it.
func (p *processor) divert(c *Conn) {
	defer p.close(c)
	o := &p.server.options
	var err error
	if o.MayDivert != nil {
		err = o.MayDivert(c)
	} else if c.tls != nil || c.acceptor.Screen != nil {
		err = errNobodyMayDivert
	}
	var socket net.Conn
	if err == nil {
		socket, err = duplicate(c.fd)
	}
	if err != nil {
		c.warn(err)
		return
	}
	stream, unsent := socket, []byte(nil)
	if c.tls != nil {
		stream, unsent = c.tls.handOver(socket)
	}
	diverted := &Diverted{Conn: replay(c.in.buffer.bytes[c.in.start:c.in.end], stream), From: c}
	p.handedOn.Store(true)
	go func() {
		if len(unsent) > 0 {
			_, _ = socket.Write(unsent) // The new owner meets the same failure.
		}
		o.Divert(diverted)
	}()
}

func duplicate(socket int) (net.Conn, error) {
	fd, err := unix.FcntlInt(uintptr(socket), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("duplicate the socket: %w", err)
	}
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	return net.FileConn(file)
}

// replayed is a connection with bytes that were read from it too soon.
type replayed struct {
	net.Conn
	ahead []byte
}

func replay(ahead []byte, conn net.Conn) net.Conn { return &replayed{conn, bytes.Clone(ahead)} }

func (r *replayed) Read(b []byte) (int, error) {
	if len(r.ahead) == 0 {
		return r.Conn.Read(b)
	}
	n := copy(b, r.ahead)
	r.ahead = r.ahead[n:]
	return n, nil
}
