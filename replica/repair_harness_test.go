package replica

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func endpointOf(id metadata.BrokerID) metadata.Endpoint {
	return metadata.Endpoint{Listener: "PLAINTEXT", Host: "broker" + strconv.Itoa(int(id)), Port: 9092}
}

// donate lets the other brokers ask these for repairs. Fetches are still carried by hand.
func (w *world) donate(ids ...metadata.BrokerID) {
	for _, id := range ids {
		w.donors.Store(endpointOf(id).Address(), w.brokers[id].Manager)
	}
}

func (w *world) connect(_ context.Context, _, address string) (net.Conn, error) {
	w.dials.Add(1)
	donor, ok := w.donors.Load(address)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	near, far := net.Pipe()
	go serveRepairs(far, donor.(*Manager))
	return near, nil
}

func serveRepairs(conn net.Conn, m *Manager) {
	defer conn.Close()
	for size := make([]byte, 4); ; {
		if _, err := io.ReadFull(conn, size); err != nil {
			return
		}
		frame := make([]byte, binary.BigEndian.Uint32(size))
		if _, err := io.ReadFull(conn, frame); err != nil {
			return
		}
		reply := append(make([]byte, 4), frame[4:8]...)
		if req := wire.ReadVerified.Request(wire.WantedBatches{}); int16(binary.BigEndian.Uint16(frame)) == req.Key() {
			// The header ends with the client ID and no tags.
			if req.ReadFrom(frame[10+max(0, int16(binary.BigEndian.Uint16(frame[8:])))+1:]) != nil {
				return
			}
			reply = req.Reply(m.ReadVerified(req.Body)).AppendTo(append(reply, 0))
		} else {
			reply = new(kmsg.ApiVersionsResponse).AppendTo(reply)
		}
		binary.BigEndian.PutUint32(reply, uint32(len(reply)-4))
		if _, err := conn.Write(reply); err != nil {
			return
		}
	}
}

// The lowest byte of each field of a batch, and a byte of the first record's value.
const (
	inBaseOffset = 7
	inLength     = 11
	inEpoch      = 15
	inMagic      = 16
	inValue      = batch.HeaderBytes + 6
)

func (b *testBroker) segmentPath() string {
	return filepath.Join(b.dir, "orders-0", fmt.Sprintf("%020d.log", 0))
}

func (b *testBroker) segment() string {
	b.t.Helper()
	data, err := os.ReadFile(b.segmentPath())
	if err != nil {
		b.t.Fatal(err)
	}
	return string(data)
}

// flip changes one bit of a batch on disk. Every batch must have one record of one byte.
func (w *world) flip(id metadata.BrokerID, offset, field int, bit uint) {
	w.t.Helper()
	b := w.brokers[id]
	at := offset*len(batch.Build(batch.BuildOptions{}, batch.Record{Value: []byte("x")})) + field
	file, err := os.OpenFile(b.segmentPath(), os.O_WRONLY, 0)
	w.check(err)
	_, err = file.WriteAt([]byte{b.segment()[at] ^ 1<<bit}, int64(at))
	w.check(errors.Join(err, file.Close()))
}

// scrub has the brokers check their logs, and gives repairs their time.
func (w *world) scrub(ids ...metadata.BrokerID) {
	for _, id := range ids {
		w.brokers[id].partition().log.Suspect(0)
	}
	settleRepairs()
}

func settleRepairs() {
	time.Sleep(longestRepairPause + time.Second)
	synctest.Wait()
}

// write has a leader write a batch for each letter.
func (b *testBroker) write(letters string) {
	for _, letter := range letters {
		b.acksOne(string(letter))
	}
}

func (w *world) level(leader metadata.BrokerID, followers ...metadata.BrokerID) {
	w.t.Helper()
	for range 2 {
		for _, id := range followers {
			w.catchUp(id, leader)
		}
	}
}

// copyUntilStuck returns the error that stops a follower, if any.
func (w *world) copyUntilStuck(follower, leader metadata.BrokerID) error {
	for {
		r, wakeups := w.ask(follower, leader), newWakeups()
		err := w.apply(wakeups, r)
		wakeups.run()
		if err != nil || r.to.log.End() == r.asked.offset {
			return err
		}
	}
}

func (b *testBroker) damage() (text string) {
	for _, r := range b.Damage() {
		text += fmt.Sprintf("%v lost=%v silent=%v;", r, r.Lost(), r.Silent)
	}
	return text
}
