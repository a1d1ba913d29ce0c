package reactor

import "golang.org/x/sys/unix"

// youngReplies covers ApiVersions and the request that a client connected for.
//
// Clients take an orderly close before those replies for a mismatch of TLS or SASL,
// and franz-go then fails the records that it holds. They take a reset for a passing
// fault. So a young connection is reset if the server stops or its process dies.
const youngReplies = 2

// resetOnClose says how the socket ends, whether this process or the kernel closes it.
func resetOnClose(socket int, reset bool) {
	var linger unix.Linger
	if reset {
		linger.Onoff = 1
	}
	_ = unix.SetsockoptLinger(socket, unix.SOL_SOCKET, unix.SO_LINGER, &linger) // It fails only for what is no socket.
}

// ageLocked counts a request that is done with.
func (c *Conn) ageLocked() {
	if c.replies == youngReplies {
		return
	}
	if c.replies++; c.replies == youngReplies {
		resetOnClose(c.fd, false)
	}
}

// closeSocket ends even a young connection in order, if that is for reasons of its
// own or a reset would discard a reply.
func (c *Conn) closeSocket() {
	c.mu.Lock()
	young, finishing := c.replies < youngReplies, c.finishing
	c.mu.Unlock()
	orderly := !young
	if young {
		if unsent, err := unix.IoctlGetInt(c.fd, unix.SIOCOUTQNSD); !finishing || err == nil && unsent > 0 {
			resetOnClose(c.fd, false)
			orderly = true
		}
	}
	if orderly && c.tls != nil {
		c.tls.sayGoodbye()
	}
	_ = unix.Close(c.fd)
}
