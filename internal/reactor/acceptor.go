package reactor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/pause"
)

// acceptPause is the rest after a failed accept. The connection stays in the
// backlog, so trying again at once would spin.
const acceptPause = 50 * time.Millisecond

// acceptor deals one listener's connections to the processors. It accepts bare
// descriptors, which Go's poller never learns of.
type acceptor struct {
	Listener
	server *Server
	addr   netip.AddrPort
	file   *os.File
	raw    syscall.RawConn
	closed chan struct{}

	vacancy pause.Signal  // a connection has closed, or the limits have changed
	rate    *rate.Limiter // guarded by doorman.mu; nil for none
	open    atomic.Int32  // changes under doorman.mu
	tally   tally
}

func newAcceptor(s *Server, l Listener) (*acceptor, error) {
	config := net.ListenConfig{Control: s.options.configureSocket}
	config.SetMultipathTCP(false)
	bound, err := config.Listen(context.Background(), "tcp", l.Address)
	if err != nil {
		return nil, bindError(l, err)
	}
	defer bound.Close()
	a := &acceptor{
		Listener: l, server: s, addr: bound.Addr().(*net.TCPAddr).AddrPort(),
		closed: make(chan struct{}), vacancy: pause.NewSignal(),
	}
	if a.file, err = bound.(*net.TCPListener).File(); err != nil {
		return nil, bindError(l, err)
	}
	if a.raw, err = a.file.SyscallConn(); err != nil {
		a.close()
		return nil, bindError(l, err)
	}
	return a, nil
}

// configureSocket sets up a listening socket; those that it accepts inherit this.
func (o *Options) configureSocket(_, _ string, raw syscall.RawConn) error {
	var failure error
	err := raw.Control(func(fd uintptr) {
		for _, option := range [][3]int{
			{unix.IPPROTO_TCP, unix.TCP_NODELAY, 1},
			{unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1},
			{unix.SOL_SOCKET, unix.SO_SNDBUF, o.SendBufferBytes},
			{unix.SOL_SOCKET, unix.SO_RCVBUF, o.ReceiveBufferBytes},
		} {
			if option[2] > 0 && failure == nil {
				failure = unix.SetsockoptInt(int(fd), option[0], option[1], option[2])
			}
		}
	})
	return errors.Join(err, failure)
}

func bindError(l Listener, err error) error {
	remedy := "check the address in listeners"
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		remedy = "stop the process that has this port, or choose another in listeners"
	case errors.Is(err, unix.EADDRNOTAVAIL):
		remedy = "put one of this machine's addresses in listeners, and the public one in advertised.listeners"
	case errors.Is(err, unix.EACCES):
		remedy = "choose a port from 1024 up in listeners"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return fmt.Errorf("listener %s cannot listen on %s: %w; %s", l.Name, l.Address, err, remedy)
}

func (a *acceptor) close() {
	close(a.closed)
	_ = a.file.Close()
}

func (a *acceptor) run() {
	s := a.server
	var (
		fd      int
		peer    unix.Sockaddr
		failure error
	)
	accept := func(listener uintptr) bool {
		fd, peer, failure = unix.Accept4(int(listener), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
		return !errors.Is(failure, unix.EAGAIN)
	}
	for a.raw.Read(accept) == nil {
		switch {
		case failure == nil:
			resetOnClose(fd, true)
			if remote := addrPort(peer); a.letIn(fd, remote.Addr()) {
				p := s.processors[s.dealt.Add(1)%uint32(len(s.processors))]
				p.post(newConn(p, fd, a, remote), 0)
			}
		case errors.Is(failure, unix.EINTR), errors.Is(failure, unix.ECONNABORTED):
		default:
			a.pause(failure)
		}
	}
}

func (a *acceptor) pause(failure error) {
	if errors.Is(failure, unix.EMFILE) {
		failure = fmt.Errorf("%w; raise the limit (ulimit -n)", failure)
	}
	a.server.warn("cannot accept connections for now", "listener", a.Name, "error", failure)
	a.rest(acceptPause)
}

func (a *acceptor) rest(d time.Duration) {
	select {
	case <-time.After(d):
	case <-a.closed:
	}
}

func addrPort(peer unix.Sockaddr) netip.AddrPort {
	switch peer := peer.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(peer.Addr), uint16(peer.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(peer.Addr).Unmap(), uint16(peer.Port))
	}
	return netip.AddrPort{}
}
