//go:build sim

package sim

import (
	"bytes"
	"io"
	"net"
	"os"
	"time"
)

// A socket is the end that dialled: a net.Conn to which each Write is one frame.
type socket struct {
	out      *stream
	in       [][]byte
	hungUp   bool
	arrived  chan struct{}
	deadline time.Time
	timer    *time.Timer
}

func (s *socket) receive(frame []byte) {
	if frame == nil {
		s.hungUp = true
	} else if !s.hungUp {
		s.in = append(s.in, frame)
	}
	raise(s.arrived)
}

func (s *socket) close() {
	s.out.close()
	raise(s.arrived)
}

// await waits until there is a frame in s.in.
func (s *socket) await() error {
	for {
		var expired <-chan time.Time
		switch {
		case s.out.closed:
			return net.ErrClosed
		case len(s.in) > 0:
			return nil
		case s.hungUp:
			return io.EOF
		case s.deadline.IsZero():
		case s.timer == nil:
			s.timer = time.NewTimer(time.Until(s.deadline))
			expired = s.timer.C
		default:
			s.timer.Reset(time.Until(s.deadline))
			expired = s.timer.C
		}
		select {
		case <-s.arrived:
		case <-expired:
			return os.ErrDeadlineExceeded
		}
	}
}

func (s *socket) Read(into []byte) (int, error) {
	if err := s.await(); err != nil {
		return 0, err
	}
	n := copy(into, s.in[0])
	if s.in[0] = s.in[0][n:]; len(s.in[0]) == 0 {
		s.in = s.in[1:]
	}
	return n, nil
}

func (s *socket) Write(frame []byte) (int, error) {
	if s.out.closed {
		return 0, net.ErrClosed
	}
	frame = bytes.Clone(frame)
	s.out.send(frame)
	s.out.repeat(frame)
	return len(frame), nil
}

func (s *socket) Close() error                      { s.close(); return nil }
func (s *socket) LocalAddr() net.Addr               { return &net.TCPAddr{} }
func (s *socket) RemoteAddr() net.Addr              { return &net.TCPAddr{} }
func (s *socket) SetDeadline(t time.Time) error     { s.deadline = t; return nil }
func (s *socket) SetReadDeadline(t time.Time) error { return s.SetDeadline(t) }
func (s *socket) SetWriteDeadline(time.Time) error  { return nil }
