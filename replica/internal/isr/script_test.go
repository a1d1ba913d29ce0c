package isr

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/transcript"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// TestScripts runs testdata/*.txt. Each line is an event for the leader, broker 1 of
// replicas 1, 2 and 3, then "->" and the state that it leaves.
func TestR3R5R6R7R8R45Scripts(t *testing.T) {
	transcript.Each(t, "testdata/*.txt", func(t *testing.T, text string) string {
		s := newScript(t)
		var got strings.Builder
		for line := range strings.Lines(text) {
			if event, _, _ := strings.Cut(line, "->"); !strings.HasPrefix(line, "#") && line != "\n" {
				line = fmt.Sprintf("%-44s -> %s\n", strings.TrimSpace(event), s.run(strings.Fields(event)))
			}
			got.WriteString(line)
		}
		return got.String()
	})
}

type script struct {
	t        *testing.T
	now      time.Time
	leader   *Leader
	state    metadata.Partition
	minISR   int
	brokers  map[metadata.BrokerID]*metadata.Broker
	sessions map[metadata.BrokerID]*fakeSession
	sent     *Proposal
	args     map[string]string
}

type fakeSession struct{ at time.Time }

func (s *fakeSession) LastFetch() time.Time { return s.at }

func newScript(t *testing.T) *script {
	s := &script{t: t, now: time.Unix(1e9, 0), brokers: map[metadata.BrokerID]*metadata.Broker{}, sessions: map[metadata.BrokerID]*fakeSession{}}
	s.state.Replicas = []metadata.BrokerID{1, 2, 3}
	for _, id := range s.state.Replicas {
		s.brokers[id], s.sessions[id] = &metadata.Broker{ID: id, Epoch: metadata.BrokerEpoch(10 * id)}, &fakeSession{}
	}
	return s
}

func (s *script) number(name string, otherwise int) int {
	text, ok := s.args[name]
	if !ok {
		return otherwise
	}
	n, err := strconv.Atoi(text)
	if err != nil {
		s.t.Fatal(err)
	}
	return n
}

func (s *script) offset(name string) logstore.Offset { return logstore.Offset(s.number(name, 0)) }
func (s *script) broker() metadata.BrokerID          { return metadata.BrokerID(s.number("broker", 0)) }

func (s *script) has(name string) bool {
	_, ok := s.args[name]
	return ok
}

// commitISR gives the partition its next epoch, and the ISR of the event.
func (s *script) commitISR() {
	s.state.Epoch++
	s.state.ISR = nil
	for _, digit := range strings.ReplaceAll(s.args["isr"], ",", "") {
		s.state.ISR = append(s.state.ISR, metadata.BrokerID(digit-'0'))
	}
}

func (s *script) publish() Effects {
	s.minISR = s.number("min", s.minISR)
	state := s.state
	return s.leader.Update(s.now, Assignment{
		Partition: &state, MinISR: s.minISR, Broker: func(id metadata.BrokerID) *metadata.Broker { return s.brokers[id] },
	})
}

func (s *script) run(words []string) string {
	s.args = map[string]string{}
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		s.args[name] = value
	}
	before := logstore.Offset(s.number("hw", 0))
	if words[0] != "elect" {
		before = s.leader.HighWatermark()
	}
	effects, err := s.event(words[0])
	if err != nil {
		return "refused: " + err.Error()
	}
	if moved := s.leader.HighWatermark() != before; moved != effects.Advanced {
		s.t.Errorf("%v: Advanced is %v, but the high watermark went from %d to %d", words, effects.Advanced, before, s.leader.HighWatermark())
	}
	out := fmt.Sprintf("hw=%d", s.leader.HighWatermark())
	if !s.leader.Settled() {
		out += " unsettled"
	}
	if s.leader.UnderMinISR() {
		out += " under-min"
	}
	if effects.Propose != nil {
		s.sent = effects.Propose
		out += " propose 1"
		for _, member := range s.sent.Followers {
			out += fmt.Sprintf(",%d@%d", member.ID, member.Epoch)
		}
	}
	return out
}

func (s *script) event(verb string) (Effects, error) {
	switch verb {
	case "elect":
		s.leader = New(Election{Self: 1, End: s.offset("end"), HighWatermark: s.offset("hw"), MaxLag: 30 * time.Second})
		s.leader.Appended(s.now, s.offset("end"), false)
		s.commitISR()
		return s.publish(), nil
	case "image":
		s.commitISR()
		return s.publish(), nil
	case "register":
		epoch := s.number("epoch", int(s.brokers[s.broker()].Epoch))
		s.brokers[s.broker()] = &metadata.Broker{Epoch: metadata.BrokerEpoch(epoch), Fenced: s.has("fenced"), ShuttingDown: s.has("stopping")}
		return s.publish(), nil
	case "append":
		return s.leader.Appended(s.now, s.offset("end"), s.has("sync")), nil
	case "synced":
		return s.leader.Synced(s.now, s.offset("end")), nil
	case "fetch":
		return s.fetch()
	case "poll":
		s.sessions[s.broker()].at = s.now
		return Effects{}, nil
	case "wait":
		s.now = s.now.Add(time.Duration(s.number("s", 0)) * time.Second)
		return s.leader.Tick(s.now), nil
	case "accept":
		s.commitISR()
		return s.leader.Accepted(s.now, s.sent, s.state.ISR, s.state.Epoch), nil
	case "ineligible":
		return s.leader.Ineligible(s.sent), nil
	}
	s.t.Fatalf("unknown event %q", verb)
	return Effects{}, nil
}

func (s *script) fetch() (Effects, error) {
	from := s.broker()
	epoch := metadata.BrokerEpoch(s.number("epoch", 10*int(from)))
	if err := s.leader.Admits(from, epoch); err != nil {
		return Effects{}, err
	}
	s.sessions[from].at = s.now
	return s.leader.Fetched(s.now, Fetch{From: from, BrokerEpoch: epoch, Offset: s.offset("at"), Session: s.sessions[from]}), nil
}
