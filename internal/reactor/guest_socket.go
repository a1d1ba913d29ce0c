package reactor

import (
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// visitBytes is how long a reply may be before its guest leaves the processor. It also bounds one system call.
const visitBytes = 512 << 10

// The states of a guestSocket.
const (
	quiet   int32 = iota // no news since the guest last tried it
	parked               // and the guest is suspended; whoever changes this state must run it or send it home
	stirred              // worth another try
)

// A guestSocket is a net.Conn whose waits suspend a Guest. Only Close is for other goroutines.
type guestSocket struct {
	guest         *Guest
	local, remote net.Addr
	state         atomic.Int32
	peerClosed    atomic.Bool

	// The guest's own.
	drained  bool // a read would find nothing until there is news
	received int  // since the last write
	deadline time.Time
	timer    *time.Timer

	mu sync.Mutex // held across calls that cannot block, so that none meets a reused descriptor
	fd int        // -1 once closed
}

// Adopt takes over a TCP connection, or the result of ClientTLS on one, for the guest alone to
// read and write. Any other kind is returned as it is.
func (g *Guest) Adopt(conn net.Conn) (net.Conn, error) {
	if stream, ok := conn.(*tlsStream); ok {
		socket, err := g.Adopt(stream.socket)
		if err != nil {
			return nil, err
		}
		return stream.session.over(socket), nil
	}
	tcp, ok := conn.(*net.TCPConn)
	if g == nil || !ok {
		return conn, nil
	}
	defer conn.Close() // Go's poller would wake a thread for each message.
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, err
	}
	s := &guestSocket{guest: g, local: conn.LocalAddr(), remote: conn.RemoteAddr()}
	if failed := raw.Control(func(fd uintptr) { s.fd, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }); failed != nil {
		return nil, failed
	} else if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	s.timer = time.AfterFunc(time.Hour, s.interrupt)
	s.timer.Stop()
	if err := g.processor.admitGuest(s); err != nil {
		_ = unix.Close(s.fd)
		return nil, err
	}
	return s, nil
}

func (s *guestSocket) Read(b []byte) (int, error) {
	for len(b) > 0 {
		if s.drained {
			if err := s.await(); err != nil {
				return 0, s.failed("read", err)
			}
		}
		b = b[:min(len(b), visitBytes)]
		n, err := s.transfer(b, false)
		// After a short read new bytes make a new edge, but the end of the stream may have made its own already.
		switch s.drained = n < len(b) && !s.peerClosed.Load(); {
		case err != nil:
			return 0, s.failed("read", err)
		case n == 0:
			return 0, io.EOF
		case n > 0:
			if s.received += n; s.received > visitBytes {
				s.guest.Leave()
			}
			return n, nil
		}
		s.drained = true
	}
	return 0, nil
}

func (s *guestSocket) Write(b []byte) (sent int, err error) {
	s.received = 0
	for sent < len(b) {
		n, err := s.transfer(b[sent:], true)
		if err == nil && n < 0 {
			err = s.await()
		}
		if err != nil {
			return sent, s.failed("write", err)
		}
		sent += max(n, 0)
	}
	return sent, nil
}

// transfer returns -1 if it would have to wait.
func (s *guestSocket) transfer(b []byte, out bool) (n int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fd < 0 {
		return 0, net.ErrClosed
	}
	var errno unix.Errno
	if piece := []unix.Iovec{iovec(b[:min(len(b), visitBytes)])}; out {
		n, errno = send(s.fd, piece, 0)
	} else {
		n, errno = receive(s.fd, piece, 0)
	}
	switch errno {
	case 0:
		return n, nil
	case unix.EAGAIN:
		return -1, nil
	}
	return 0, errno
}

func (s *guestSocket) failed(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: s.local, Addr: s.remote, Err: err}
}

// await returns when the socket is worth another try.
func (s *guestSocket) await() error {
	if !s.deadline.IsZero() && time.Until(s.deadline) <= 0 {
		return os.ErrDeadlineExceeded
	}
	s.guest.suspend(s)
	s.state.Store(quiet)
	s.drained = false
	return nil
}

// park follows the guest's suspension. It fails if news has come meanwhile.
func (s *guestSocket) park() bool { return s.state.CompareAndSwap(quiet, parked) }

// stir notes news, and reports whether the caller must see that the guest goes on.
func (s *guestSocket) stir() bool { return s.state.Swap(stirred) == parked }

func (s *guestSocket) interrupt() {
	if s.stir() {
		s.guest.sendHome()
	}
}

func (s *guestSocket) Close() error {
	s.mu.Lock()
	fd := s.fd
	s.fd = -1
	s.mu.Unlock()
	if fd < 0 {
		return net.ErrClosed
	}
	s.timer.Stop()
	s.guest.processor.dropGuest(fd)
	defer s.interrupt()
	return unix.Close(fd)
}

func (s *guestSocket) SetDeadline(t time.Time) error {
	if s.deadline = t; t.IsZero() {
		s.timer.Stop()
	} else {
		s.timer.Reset(time.Until(t))
	}
	return nil
}

// The guest never reads and writes at once, so one deadline serves for both.
func (s *guestSocket) SetReadDeadline(t time.Time) error  { return s.SetDeadline(t) }
func (s *guestSocket) SetWriteDeadline(t time.Time) error { return s.SetDeadline(t) }

func (s *guestSocket) LocalAddr() net.Addr  { return s.local }
func (s *guestSocket) RemoteAddr() net.Addr { return s.remote }

func (p *processor) admitGuest(s *guestSocket) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return net.ErrClosed
	}
	if err := p.watch(s.fd, socketEvents, guestTag); err != nil {
		return os.NewSyscallError("epoll_ctl", err)
	}
	p.guests[int32(s.fd)] = s
	return nil
}

func (p *processor) dropGuest(fd int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if delete(p.guests, int32(fd)); !p.stopped {
		p.forget(fd)
	}
}

// noticeGuest queues a visit if the socket's guest is waiting for it.
func (p *processor) noticeGuest(event unix.EpollEvent) {
	p.mu.Lock()
	s := p.guests[event.Fd]
	p.mu.Unlock()
	if s == nil {
		return
	}
	if event.Events&goneEvents != 0 {
		s.peerClosed.Store(true)
	}
	if s.stir() {
		p.visits = append(p.visits, s)
	}
}

// visit runs the guests that have news. It returns false if one stalled and the processor now belongs to another goroutine.
func (p *processor) visit() bool {
	for len(p.visits) > 0 {
		s := pop(&p.visits)
		if p.stuck.Load() || s.received > visitBytes {
			s.guest.sendHome()
			continue
		}
		ticket := p.enter(nil)
		if s.guest.run(true); !p.leave(ticket) {
			return false
		}
	}
	return true
}
