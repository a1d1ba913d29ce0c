// Package reactor moves length-prefixed frames between sockets and a Handler.
// It knows nothing of what the frames mean.
//
//	acceptor ─▶ processor ─▶ its RequestChannel ─▶ its handlers
//	               ├─ a small request, when nothing is queued, is handled in place
//	               ├─ then the sequels that the round's requests have left
//	               └─ then the guests whose sockets have news
//
// A sequel is work that a request leaves for the end of the round, where several can share it. A guest
// is a client, such as a follower's fetcher, that runs on a processor when its reply arrives. A drainer is a
// goroutine that finishes a reply which would have to wait. A stranger is a connection that has yet to log in.
//
// A request's way is processor.go, input.go, request.go, and then output.go for its reply.
//
// # Invariants
//
//   - A connection has at most one request executing. The next starts when that
//     one proceeds, so requests take effect in order. Replies leave in order.
//   - Whoever completes a request writes its reply, up to 1 MiB and as far as that
//     needs neither a wait for the socket nor a read from disk. A drainer does the rest.
//     A Fresh range is taken to be in memory, which is likely but not certain.
//   - Processors share no lock and no queue, but while frames wait for the budget.
//   - A connection holds at most two frames, one executing and one read ahead,
//     and an idle connection holds no buffer but the one record's worth that crypto/tls keeps.
//     With TLS, a busy one also holds up to 128 KiB of records in each direction.
//   - A frame gets its buffer only once its first 4 KiB have arrived and the
//     budget has room. Small frames that are not bulk never wait for the budget, nor do
//     those of up to 16 KiB before a login.
//   - A peer that trickles a frame or a TLS record wakes its processor once in 4 KiB, and when it is whole.
//   - Frames that arrived whole are executed even if the peer has since closed.
//   - A socket is closed only while nobody writes to it, so a descriptor number
//     that is reused never receives another connection's bytes.
//   - Until a connection has logged in, nothing is read ahead, its frames use no memory that
//     others' need, it cannot be diverted, and Options.LoginTimeout runs whatever it sends.
//   - A throttled connection, or one that does not read its replies, does not keep the budget from others.
//
// # TLS
//
// The processor decrypts and the writer encrypts, through a link that never waits. Only the handshake
// has a goroutine, from when its first record is whole, and few of those compute at once.
//
// # Goroutines
//
// The Server owns them all, and Close waits for them: an acceptor per listener,
// the processors, the handlers, the handshakes, and a drainer for each connection whose reply is
// held up. But for a handshake, a processor alone touches its connections' input.
// If a request, sequel or guest stalls on a processor, a watchdog gives the processor
// a new goroutine, and the old one ends with that work. Options.Divert runs unowned,
// and a guest belongs to the caller of Host.
//
// # Lock order
//
// Conn.mu, then processor.mu. lane.mu, doorman.mu and link.mu are never held with either.
// No lock is held across a call of the Handler or a read or write of a socket or file, but a guest
// socket's own and those of a tls.Conn that is in its handshake.
package reactor
