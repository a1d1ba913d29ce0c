package reactor

import (
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"
)

// sealBytes is the plain text of one write: as many records as fit the largest pooled buffer.
const sealBytes = 7 * recordPlainBytes

// readRecords bounds the records that one read decrypts. A buffer could otherwise hold thousands,
// each with one byte or a key update, and the processor's other connections would wait for them all.
const readRecords = 16

// receiveSealed is receivePlain through TLS. Bytes that have left the socket make no edge,
// so the connection stays readable until the link and TLS have none either.
func (c *Conn) receiveSealed(rest, spare []byte) int {
	in, l := &c.in, c.tls
	if l.readable && l.ended == nil && !l.hasText() {
		n, full := l.fill(len(rest))
		l.readable = full || n > 0 && in.peerClosed
	}
	l.ration = readRecords
	n := l.decrypt(rest)
	if n == len(rest) {
		n += l.decrypt(spare)
	}
	if n == 0 && l.ended != nil {
		if !errors.Is(l.ended, io.EOF) {
			c.warn(fmt.Errorf("TLS failed: %w", l.ended))
		}
		in.readable, in.ended = false, true
		return 0
	}
	// The end waits for a read of its own, so that the frames before it are cut first.
	in.readable = l.readable || l.ended != nil || l.hasText()
	return n
}

// hasText reports whether TLS may give plain text without another read of the socket.
func (l *link) hasText() bool { return l.ended == nil && (l.holding || l.nextRecord() > 0) }

// decrypt gives the plain text of what has arrived, as far as it fits and the ration lasts.
func (l *link) decrypt(into []byte) (filled int) {
	for filled < len(into) && l.hasText() {
		n, err := l.session.Read(into[filled:])
		filled += n
		l.holding = filled == len(into)
		if errors.Is(err, errNoRecord) {
			break
		}
		l.ended = err
	}
	return filled
}

// sendSealed is send through TLS. A slow reader holds one write's records.
func (c *Conn) sendSealed(r *Reply, mayBlock bool) error {
	for left := completerBytes; ; {
		last, flags := r.isEnd(r.cursor), unix.MSG_MORE
		if last {
			flags = 0
		}
		n, err := c.tls.drain(flags)
		if mayBlock && n > 0 {
			c.touch(c.processor.server.now())
		}
		if err != nil || last {
			return err
		}
		if left -= n; left <= 0 && !mayBlock {
			return errSocketFull // A completer has other things to do.
		}
		if err := c.tls.seal(r, mayBlock); err != nil {
			return err
		}
	}
}

// seal encrypts r's next pieces, for drain to send.
func (l *link) seal(r *Reply, mayBlock bool) error {
	plain, _ := r.piece(r.cursor)
	if len(plain) < sealBytes && r.cursor.splices < len(r.splices) {
		staging := newBuffer(sealBytes)
		defer staging.free()
		n, err := r.gather(staging.bytes, mayBlock)
		if err != nil {
			return err
		}
		plain = staging.bytes[:n]
	}
	plain = plain[:min(len(plain), sealBytes)]
	l.beginSealing(len(plain) + (len(plain)/recordPlainBytes+1)*recordSealBytes)
	_, err := l.session.Write(plain)
	l.endSealing()
	if err != nil {
		return fmt.Errorf("encrypt a reply: %w", err)
	}
	r.cursor = r.after(r.cursor, len(plain))
	return nil
}

// gather copies r's next bytes and ranges side by side, so that they make full records.
func (r *Reply) gather(into []byte, mayBlock bool) (filled int, err error) {
	for at := r.cursor; filled < len(into) && !r.isEnd(at); {
		bytes, file := r.piece(at)
		n := copy(into[filled:], bytes)
		if file.Length > 0 {
			n = min(file.Length, len(into)-filled)
			if err := readRange(file, into[filled:filled+n], mayBlock); err != nil {
				return 0, err
			}
		}
		at, filled = r.after(at, n), filled+n
	}
	return filled, nil
}
