package quorum

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
)

// network relays the traffic between voters, and can cut one of them off. A cut
// link accepts connections and drops them, which is no evidence of death.
type network struct {
	mu       sync.Mutex
	isolated int32
	open     map[net.Conn]struct{}
}

// relayVoters must be called before the voters start.
func (c *cluster) relayVoters(ids ...int32) *network {
	n := &network{open: map[net.Conn]struct{}{}}
	for _, from := range ids {
		var voters []string
		for _, to := range ids {
			address := c.nodes[to].Address
			if to != from {
				port, err := net.Listen("tcp", c.layout.Host+":0")
				check(c.t, err)
				c.t.Cleanup(func() { port.Close() })
				go n.serve(port, from, to, address)
				address = port.Addr().String()
			}
			voters = append(voters, fmt.Sprintf("%d@%s", to, address))
		}
		c.nodes[from].Properties["controller.quorum.voters"] = strings.Join(voters, ",")
	}
	return n
}

func (n *network) serve(port net.Listener, from, to int32, address string) {
	for {
		in, err := port.Accept()
		if err != nil {
			return
		}
		go n.relay(in, from, to, address)
	}
}

func (n *network) relay(in net.Conn, from, to int32, address string) {
	defer in.Close()
	n.mu.Lock()
	cut := n.isolated == from || n.isolated == to
	n.open[in] = struct{}{}
	n.mu.Unlock()
	if cut {
		return
	}
	out, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer out.Close()
		_, _ = io.Copy(out, in)
	}()
	_, _ = io.Copy(in, out)
}

// isolate cuts off one voter, or nobody for 0.
func (n *network) isolate(id int32) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isolated = id
	for conn := range n.open {
		conn.Close()
	}
	clear(n.open)
}
