package txn

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/transcript"
	"github.com/kontiki-log/kontiki/metadata"
)

// A script's events are requests, "CLIENT VERB [PARTITION...] [OPTION=VALUE...]" with the verbs
// of rig.send, or else those of script.happen. A client speaks as the producer that it
// was last told it is, about ID x, in the newest version.
type script struct {
	*rig
	shown int

	mu       sync.Mutex
	clients  map[string]producer
	refusals map[partition]int16
	markers  []string
	replies  []string
}

func TestR32Producers(t *testing.T)      { runScripts(t, "r32") }
func TestR33Verification(t *testing.T)   { runScripts(t, "r33") }
func TestR34Epochs(t *testing.T)         { runScripts(t, "r34") }
func TestR35Markers(t *testing.T)        { runScripts(t, "r35") }
func TestR38Replies(t *testing.T)        { runScripts(t, "r38") }
func TestR39Failover(t *testing.T)       { runScripts(t, "r39") }
func TestR47Deposed(t *testing.T)        { runScripts(t, "r47") }
func TestR50LateRequests(t *testing.T)   { runScripts(t, "r50") }
func TestTransactionsInUse(t *testing.T) { runScripts(t, "use") }

func runScripts(t *testing.T, prefix string) {
	transcript.Each(t, "testdata/"+prefix+"_*.txt", func(t *testing.T, text string) (out string) {
		withRig(t, nil, func(_ *testing.T, r *rig) { out = transcript.Replay(text, newScript(r).run) })
		return out
	})
}

func newScript(r *rig) *script {
	s := &script{rig: r, clients: map[string]producer{}, refusals: map[partition]int16{}}
	r.onMarker = func(broker int, m marker, p partition) int16 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.markers = append(s.markers, fmt.Sprintf("marker: %v on broker %d: %s %v version %d coordinator %d: %v", p, broker,
			map[bool]string{true: "commit", false: "abort"}[m.Committed], producer{m.ProducerID, m.ProducerEpoch},
			m.TransactionVersion, m.CoordinatorEpoch, result{nobody, []int16{s.refusals[p]}}))
		return s.refusals[p]
	}
	return s
}

func (s *script) number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		s.t.Fatal(err)
	}
	return n
}

func (s *script) run(event string) (lines []string) {
	var words []string
	options := map[string]string{}
	for word := range strings.FieldsSeq(event) {
		if name, value, ok := strings.Cut(word, "="); ok {
			options[name] = value
		} else {
			words = append(words, word)
		}
	}
	switch {
	case words[0] == "describe":
		d := s.Describe(words[1:]).TransactionStates[0]
		return []string{fmt.Sprint(result{producer{d.ProducerID, d.ProducerEpoch}, []int16{d.ErrorCode}}, " ", d.State, " ", flatten(d.Topics))}
	case words[0] == "list":
		return s.list(options)
	case len(words[0]) == 1:
		s.request(words, options)
	default:
		s.happen(words)
	}
	synctest.Wait()
	return s.results()
}

func (s *script) request(words []string, options map[string]string) {
	option := func(name string, usual int64) int { return s.number(cmp.Or(options[name], fmt.Sprint(usual))) }
	client := words[0]
	s.mu.Lock()
	p := s.clients[client]
	s.mu.Unlock()
	c := call{
		verb: words[1], name: cmp.Or(options["id"], "x"), version: int16(option("v", 5)), timeout: int32(option("timeout", 60_000)),
		from: producer{int64(option("producer", p.id)), int16(option("epoch", int64(p.epoch)))},
	}
	for _, word := range words[2:] {
		c.partitions = append(c.partitions, parsePartition(word))
	}
	s.send(c, func(res result) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if res.producer != nobody && options["reply"] != "lost" {
			s.clients[client] = res.producer
		}
		s.replies = append(s.replies, fmt.Sprintf("%s <- %s: %v", client, c.verb, res))
	})
}

func (s *script) happen(words []string) {
	switch words[0] {
	case "wait":
		d, err := time.ParseDuration(words[1])
		if err != nil {
			s.t.Fatal(err)
		}
		time.Sleep(d)
	case "level":
		s.setLevel(s.number(words[1]))
	case "elect":
		s.elect(s.number(words[1]))
	case "lead":
		s.lead(parsePartition(words[1]), s.number(words[2]))
	case "delete":
		s.apply(metadata.DeleteTopic{ID: s.img.Topic(words[1]).ID})
	case "set":
		s.apply(metadata.SetNodeConfig{Broker: 1, Name: words[1], Value: &words[2]})
	case "answer": // A partition's code for markers.
		s.mu.Lock()
		s.refusals[parsePartition(words[1])] = int16(s.number(words[2]))
		s.mu.Unlock()
	case "lag", "stall":
		s.log.Lag(words[0] == "stall")
	case "replicate":
		s.log.Commit()
	case "recover":
		s.log.CatchUp()
	case "ids":
		s.noIDs.Store(words[1] == "off")
	case "aged": // A client that has reached an epoch.
		s.load(s.idleAt("x", int16(s.number(words[2]))))
		s.clients[words[1]], s.shown = producer{s.lastID.Load(), int16(s.number(words[2]))}, 1
	default:
		s.t.Fatalf("there is no event %q", words[0])
	}
}

func (s *script) list(options map[string]string) (lines []string) {
	comma := func(r rune) bool { return r == ',' }
	req := &kmsg.ListTransactionsRequest{
		StateFilters: strings.FieldsFunc(options["states"], comma), TransactionalIDPattern: new(options["pattern"]),
		DurationFilterMillis: int64(s.number(cmp.Or(options["older"], "-1"))),
	}
	for _, id := range strings.FieldsFunc(options["producers"], comma) {
		req.ProducerIDFilters = append(req.ProducerIDFilters, int64(s.number(id)))
	}
	resp, err := s.List(req)
	if err != nil {
		return []string{result{nobody, []int16{codeFor(err, true)}}.String()}
	}
	for _, l := range resp.TransactionStates {
		lines = append(lines, fmt.Sprint(l.TransactionalID, " ", l.ProducerID, " ", l.TransactionState))
	}
	for _, state := range resp.UnknownStateFilters {
		lines = append(lines, "unknown state "+state)
	}
	return lines
}

// results gives the records in order, then the markers and the replies. Those are
// sorted, since goroutines decide their order, and a marker's repeats are left out.
func (s *script) results() (lines []string) {
	records := s.log.Records()
	for _, stored := range records[s.shown:] {
		lines = append(lines, "log: "+showRecord(stored))
	}
	s.shown = len(records)
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.Sort(s.markers)
	slices.Sort(s.replies)
	lines = slices.Concat(lines, slices.Compact(s.markers), s.replies)
	s.markers, s.replies = nil, nil
	return lines
}

func showRecord(stored coordinator.Record) string {
	name := string(stored.Key[4:])
	if name == "" {
		return "confirmation"
	}
	if stored.Value == nil {
		return name + " deleted"
	}
	r, err := decodeValue(stored.Value)
	if err != nil {
		return err.Error()
	}
	text := fmt.Sprint(name, " ", r.state, " ", r.producer)
	if len(r.partitions) > 0 {
		text += fmt.Sprint(" ", r.partitions)
	}
	if r.nextID != none {
		text += fmt.Sprint(" next ", r.nextID)
	}
	if stored.Value[1] != taggedVersion {
		text += " untagged"
	}
	return text
}

// TestR34TableOfStates gives the answer to each request, from each sender, in each state.
func TestR34TableOfStates(t *testing.T) {
	var table strings.Builder
	for _, protocol := range []struct{ name, write, version string }{{"older", "add", " v=4"}, {"version 2", "enlist", ""}} {
		open := "a " + protocol.write + " t-0"
		commit, abort, hold := "a commit"+protocol.version, "a abort"+protocol.version, fmt.Sprint("answer t-0 ", kerr.NotEnoughReplicas.Code)
		for _, way := range [][]string{{}, {open}, {open, hold, commit}, {open, hold, abort}, {open, commit}, {open, abort}} {
			for _, sender := range []string{"epoch=4", "epoch=5", "epoch=6", "epoch=7", "producer=9"} {
				var state string
				var answers []string
				for _, request := range []string{commit, abort, open, "a verify t-0", "a bump"} {
					withRig(t, nil, func(_ *testing.T, r *rig) {
						s := newScript(r)
						for _, event := range append([]string{"aged a 5"}, way...) {
							s.run(event)
						}
						d := s.Describe([]string{"x"}).TransactionStates[0]
						state = fmt.Sprintf("%s at epoch %d", d.State, d.ProducerEpoch)
						answer := strings.Fields(request)[1] + ": waits"
						if lines := s.run(request + " " + sender); len(lines) > 0 && strings.HasPrefix(lines[len(lines)-1], "a <- ") {
							answer = lines[len(lines)-1][len("a <- "):]
						}
						answers = append(answers, answer)
					})
				}
				fmt.Fprintf(&table, "%s, %s, from %s | %s\n", protocol.name, state, sender, strings.Join(answers, " | "))
			}
		}
	}
	transcript.Compare(t, "testdata/states.txt", table.String())
}
