// Package relay is a network on one machine whose links can be cut or slowed, without privileges.
//
// Each node advertises the address of a port, which passes bytes to the address that the node really
// binds. A cut link holds its bytes, as TCP does, and delivers them when it heals, even if their sender
// has died since. A connection has two goroutines, one for each way. Network.mu guards the rules and the ports.
package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Clients stands for every process that is not a node.
const Clients int32 = 0

// A Rule acts on the bytes that any of From sends to any of To, whichever of them dialled.
type Rule struct {
	From, To []int32
	// Delay holds up each chunk, which also limits the link's rate. Zero cuts the link.
	Delay time.Duration
}

func (r *Rule) cuts(node int32) bool {
	return r.Delay == 0 && (slices.Contains(r.From, node) || slices.Contains(r.To, node))
}

const chunkBytes = 32 << 10

// reusing can open a port again while a child that has just been forked still holds the old socket.
var reusing = net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
	var err error
	called := socket.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	return errors.Join(called, err)
}}

// Network is a set of ports and the rules between them.
type Network struct {
	tasks sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	rules   []*Rule
	ports   map[int32]*port
	conns   map[net.Conn]bool
	closed  bool
	err     error
}

type port struct {
	node             int32
	address, backend string
	pid              int // Zero while the node is dead.
	listener         net.Listener
}

// New returns a network with no ports.
func New() *Network {
	n := &Network{ports: map[int32]*port{}, conns: map[net.Conn]bool{}}
	n.changed.L = &n.mu
	return n
}

// AddPort has address lead to backend whenever the node runs.
func (n *Network) AddPort(node int32, address, backend string) {
	n.update(func() { n.ports[node] = &port{node: node, address: address, backend: backend} })
}

// SetProcess says which process is the node now, or with zero that it is dead.
func (n *Network) SetProcess(node int32, pid int) {
	n.update(func() { n.ports[node].pid = pid })
}

// Impose applies the rules until heal is called.
func (n *Network) Impose(rules ...*Rule) (heal func()) {
	n.update(func() { n.rules = append(n.rules, rules...) })
	return func() {
		n.update(func() {
			n.rules = slices.DeleteFunc(n.rules, func(r *Rule) bool { return slices.Contains(rules, r) })
		})
	}
}

// Err reports a failure of the relay itself, such as a port that could not be opened.
func (n *Network) Err() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.err
}

// Close ends every connection.
func (n *Network) Close() {
	n.update(func() {
		n.closed = true
		for conn := range n.conns {
			conn.Close()
		}
	})
	n.tasks.Wait()
}

// update makes a change, and then opens or closes the ports. A refusal tells the dialler that the node
// is dead, so a port refuses only if that is so and no cut could hide it.
func (n *Network) update(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	n.changed.Broadcast()
	for _, p := range n.ports {
		open := !n.closed && (p.pid != 0 || slices.ContainsFunc(n.rules, func(r *Rule) bool { return r.cuts(p.node) }))
		switch {
		case open && p.listener == nil:
			listener, err := reusing.Listen(context.Background(), "tcp", p.address)
			if err != nil {
				n.err = err
				continue
			}
			p.listener = listener
			n.tasks.Go(func() { n.accept(p, listener) })
		case !open && p.listener != nil:
			p.listener.Close()
			p.listener = nil
		}
	}
}

func (n *Network) accept(p *port, listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			if !errors.Is(err, net.ErrClosed) {
				n.update(func() { n.err = err })
			}
			return
		}
		n.tasks.Go(func() { n.serve(p, conn.(*net.TCPConn)) })
	}
}

// link is one way of a connection.
type link struct {
	server   int32
	dialler  func() int32
	toServer bool
}

func (n *Network) serve(p *port, front *net.TCPConn) {
	defer n.track(front)()
	dialler := sync.OnceValue(func() int32 {
		node, err := ownerOf(addrPort(front.RemoteAddr()), addrPort(front.LocalAddr()), n.processes())
		if err != nil {
			n.update(func() { n.err = err })
		}
		return node
	})
	up, down := link{p.node, dialler, true}, link{p.node, dialler, false}
	// Dialled at once, even across a cut, since what was sent to one process never reaches the next.
	back, err := net.Dial("tcp", p.backend)
	if err != nil {
		n.pass(up)
		n.pass(down)
		return
	}
	defer n.track(back)()
	var replies sync.WaitGroup
	replies.Go(func() { n.pump(down, back.(*net.TCPConn), front) })
	n.pump(up, front, back.(*net.TCPConn))
	replies.Wait()
}

func addrPort(a net.Addr) netip.AddrPort {
	at := a.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(at.Addr().Unmap(), at.Port())
}

func (n *Network) track(conn net.Conn) (closeIt func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conns[conn] = true
	if n.closed {
		conn.Close()
	}
	return func() {
		conn.Close()
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.conns, conn)
	}
}

func (n *Network) processes() map[int32]int {
	n.mu.Lock()
	defer n.mu.Unlock()
	pids := map[int32]int{}
	for node, p := range n.ports {
		if p.pid != 0 {
			pids[node] = p.pid
		}
	}
	return pids
}

// pump treats the end of a stream as it does bytes: that too must cross the link.
func (n *Network) pump(l link, from, to *net.TCPConn) {
	chunk := make([]byte, chunkBytes)
	for {
		size, err := from.Read(chunk)
		n.pass(l)
		switch {
		case errors.Is(err, io.EOF):
			_ = to.CloseWrite() // If that fails, the other way's read does too.
			return
		case err != nil:
			to.Close()
			return
		}
		if _, err := to.Write(chunk[:size]); err != nil {
			return
		}
	}
}

// pass waits until a chunk has crossed the link.
func (n *Network) pass(l link) {
	n.mu.Lock()
	concerned := slices.ContainsFunc(n.rules, func(r *Rule) bool {
		return l.toServer && slices.Contains(r.To, l.server) || !l.toServer && slices.Contains(r.From, l.server)
	})
	n.mu.Unlock()
	if !concerned {
		return // Finding the dialler is costly, and most connections never need it.
	}
	from, to := l.server, l.dialler()
	if l.toServer {
		from, to = to, from
	}
	n.mu.Lock()
	delay, cut := n.between(from, to)
	for ; cut && !n.closed; delay, cut = n.between(from, to) {
		n.changed.Wait()
	}
	n.mu.Unlock()
	time.Sleep(delay)
}

func (n *Network) between(from, to int32) (delay time.Duration, cut bool) {
	for _, r := range n.rules {
		if slices.Contains(r.From, from) && slices.Contains(r.To, to) {
			delay, cut = max(delay, r.Delay), cut || r.Delay == 0
		}
	}
	return delay, cut
}
