package check

import (
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// The parts of the sound history, by their places in it.
const (
	plain, table, orders, copies history.LogID = 0, 1, 2, 3

	tail, auditor, member, copier = 0, 1, 2, 3

	committedTxn, abortedTxn, unknownTxn, copyingTxn = 1, 2, 3, 4
)

const (
	first history.ID = iota + 1
	second
	landed
	dropped
	refused
	replaced
	replacing
	orderA
	orderB
	aborted
	unsureA
	unsureB
	copyA
	copyB
)

func call(sent, done time.Duration, outcome workload.Outcome) history.Call {
	return history.Call{Sent: sent * time.Second, Done: done * time.Second, Outcome: outcome}
}

func acked(sent, done time.Duration) history.Call { return call(sent, done, workload.Acknowledged) }

// gap leaves an offset out of entries.
const gap history.ID = -2

func entries(offset int64, ids ...history.ID) (list []history.Entry) {
	for i, id := range ids {
		if id != gap {
			list = append(list, history.Entry{Offset: offset + int64(i), ID: id})
		}
	}
	return list
}

func poll(at time.Duration, mark history.Mark, group string, log history.LogID, offset int64, epoch int32) history.Poll {
	return history.Poll{Sent: at * time.Second, Done: at*time.Second + time.Millisecond, Mark: mark, Group: group, Log: log, Offset: offset, Epoch: epoch}
}

// sound is a history with one of everything, and nothing wrong.
func sound() *history.History {
	const marker = history.Marker
	unknown := call(1, 2, workload.MayBeWritten)
	h := &history.History{
		Length: time.Hour,
		Faults: []history.Fault{{Kind: "pause", Nodes: []int32{1}}},
		Logs: []history.Log{
			{Topic: "plain", End: 3, Stable: 3, All: entries(0, first, second, landed), Committed: entries(0, first, second, landed)},
			{Topic: "table", Compacted: true, End: 2, Stable: 2, All: entries(1, replacing), Committed: entries(1, replacing)},
			{
				Topic: "orders", End: 8, Stable: 8,
				All:       entries(0, orderA, orderB, marker, aborted, marker, unsureA, unsureB, marker),
				Committed: entries(0, orderA, orderB, marker, gap, marker, unsureA, unsureB, marker),
			},
			{Topic: "copies", End: 3, Stable: 3, All: entries(0, copyA, copyB, marker), Committed: entries(0, copyA, copyB, marker)},
		},
		Writes: []history.Write{
			first - 1:     {Call: acked(1, 2), Log: plain, Offset: 0},
			second - 1:    {Call: acked(1, 4), Log: plain, Offset: 1},
			landed - 1:    {Call: unknown, Log: plain, Offset: -1},
			dropped - 1:   {Call: unknown, Log: plain, Offset: -1},
			refused - 1:   {Call: call(1, 2, workload.Refused), Log: plain, Offset: -1},
			replaced - 1:  {Call: acked(1, 2), Log: table, Offset: 0, Key: 7},
			replacing - 1: {Call: acked(1, 2), Log: table, Offset: 1, Key: 7},
			orderA - 1:    {Call: acked(1, 2), Log: orders, Offset: 0, Transaction: committedTxn},
			orderB - 1:    {Call: acked(1, 2), Log: orders, Offset: 1, Transaction: committedTxn},
			aborted - 1:   {Call: acked(1, 2), Log: orders, Offset: 3, Transaction: abortedTxn},
			unsureA - 1:   {Call: acked(1, 2), Log: orders, Offset: 5, Transaction: unknownTxn},
			unsureB - 1:   {Call: acked(1, 2), Log: orders, Offset: 6, Transaction: unknownTxn},
			copyA - 1:     {Call: acked(1, 2), Log: copies, Offset: 0, Transaction: copyingTxn, Source: orderA},
			copyB - 1:     {Call: acked(1, 2), Log: copies, Offset: 1, Transaction: copyingTxn, Source: orderB},
		},
		Transactions: []history.Transaction{{Call: acked(2, 3)}, {Call: call(2, 3, workload.Refused)}, {Call: unknown}, {Call: acked(2, 3)}, {Call: call(2, 3, workload.Refused)}},
		Readers: []history.Reader{
			tail: {}, auditor: {ReadCommitted: true}, member: {Group: "g"}, copier: {Group: "copiers", ReadCommitted: true, Copies: true},
		},
		Commits: []history.Commit{
			{Call: acked(10, 11), Group: "g", Log: plain, Offset: 1},
			{Call: acked(20, 21), Group: "g", Log: plain, Offset: 2},
			{Call: call(30, 31, workload.MayBeWritten), Group: "g", Log: plain, Offset: 3},
			{Call: acked(2, 3), Group: "copiers", Log: orders, Offset: 2},
			{Call: call(4, 5, workload.Refused), Group: "copiers", Log: orders, Offset: 7},
		},
		Polls: []history.Poll{
			poll(3, history.Latest, "", plain, 1, 1), poll(50, history.Latest, "", plain, 3, 1), poll(50, history.Stable, "", orders, 8, 1),
			poll(5, history.Committed, "g", plain, -1, 0), poll(25, history.Committed, "g", plain, 2, 0), poll(25, history.Committed, "copiers", orders, 2, 0),
		},
		Replicas: []history.Replicas{{Partition: "plain-0", Copies: []history.Copy{{Broker: 1, Digest: "a"}, {Broker: 2, Digest: "a"}}}},
	}
	read(h, tail, plain, 0, entries(0, first, second))
	read(h, tail, table, 0, entries(0, replaced, replacing))
	read(h, auditor, orders, 0, entries(0, orderA, orderB, gap, gap, gap, unsureA))
	read(h, member, plain, -1, entries(0, first, second, landed))
	read(h, copier, orders, -1, entries(0, orderA, orderB))
	for minute := range 60 {
		h.Samples = append(h.Samples, history.Sample{At: time.Duration(minute) * time.Minute, Node: 1, PID: 9, RSS: 50 << 20, Heap: 20 << 20, Goroutines: 60, Descriptors: 80})
	}
	return h
}

func read(h *history.History, reader int32, log history.LogID, from int64, got []history.Entry) {
	h.Reads = append(h.Reads, history.Read{At: 9 * time.Second, Reader: reader, Log: log, From: from, Entries: got})
}

// store appends a record to a log, for both kinds of reader.
func store(h *history.History, id history.LogID, record history.ID) {
	log := &h.Logs[id]
	log.All, log.Committed = append(log.All, entries(log.End, record)...), append(log.Committed, entries(log.End, record)...)
	log.End++
	log.Stable++
}

// send notes one more write, and returns its ID.
func send(h *history.History, w history.Write) history.ID {
	h.Writes = append(h.Writes, w)
	return history.ID(len(h.Writes))
}

// hide takes records from the final read_committed, and from the live readers.
func hide(h *history.History, log history.LogID, ids ...history.ID) {
	hidden := func(e history.Entry) bool { return slices.Contains(ids, e.ID) }
	h.Logs[log].Committed = slices.DeleteFunc(h.Logs[log].Committed, hidden)
	for i := range h.Reads {
		h.Reads[i].Entries = slices.DeleteFunc(h.Reads[i].Entries, hidden)
	}
}

// insertPoll keeps the polls in the order of time.
func insertPoll(h *history.History, polls ...history.Poll) {
	h.Polls = append(h.Polls, polls...)
	slices.SortStableFunc(h.Polls, func(a, b history.Poll) int { return int(a.Sent.Seconds() - b.Sent.Seconds()) })
}

type (
	kinds = []workload.Kind
	cases map[string]struct {
		doctor func(*history.History)
		want   kinds
	}
)

func (all cases) run(t *testing.T) {
	for name, c := range all {
		t.Run(name, func(t *testing.T) {
			h := sound()
			c.doctor(h)
			result := History(h)
			if got := slices.Sorted(maps.Keys(result.Totals)); !slices.Equal(got, c.want) {
				t.Errorf("want %v, and got\n%v", c.want, result)
			}
		})
	}
}

func TestRecords(t *testing.T) {
	cases{
		"nothing wrong":        {func(*history.History) {}, nil},
		"lost":                 {func(h *history.History) { send(h, history.Write{Call: acked(60, 61), Log: plain, Offset: 3}) }, kinds{workload.Lost}},
		"doubled":              {func(h *history.History) { store(h, plain, second) }, kinds{workload.Doubled}},
		"reordered":            {func(h *history.History) { store(h, plain, send(h, history.Write{})); store(h, plain, dropped) }, kinds{workload.Reordered}},
		"moved":                {func(h *history.History) { h.Writes[second-1].Offset = 0 }, kinds{workload.Moved}},
		"altered":              {func(h *history.History) { store(h, plain, history.Garbled) }, kinds{altered}},
		"never sent":           {func(h *history.History) { store(h, plain, 99) }, kinds{workload.Invented}},
		"in another log":       {func(h *history.History) { store(h, table, dropped) }, kinds{workload.Invented}},
		"a gap":                {func(h *history.History) { store(h, plain, gap); store(h, plain, dropped) }, kinds{workload.Skipped}},
		"hidden for no reason": {func(h *history.History) { hide(h, plain, landed) }, kinds{workload.Skipped}},
		"the final reads differ": {func(h *history.History) {
			h.Logs[plain].Committed = append(h.Logs[plain].Committed, entries(3, dropped)...)
		},
			kinds{workload.Changed}},
		"the last of its key is compacted": {func(h *history.History) { h.Writes[replaced-1].Key = 8 }, kinds{workload.Changed, workload.Lost}},
		"an older record of its key stays": {func(h *history.History) { send(h, history.Write{Call: acked(60, 61), Log: table, Offset: 2, Key: 7}) },
			kinds{workload.Lost}},
		"replicas differ":     {func(h *history.History) { h.Replicas[0].Copies[1].Digest = "b" }, kinds{diverged}},
		"a replica is absent": {func(h *history.History) { h.Replicas[0].Copies[0].Err = "no such file" }, kinds{diverged}},
		"a client complains":  {func(h *history.History) { h.Alarms = []history.Alarm{{Text: "truncated"}} }, kinds{workload.Alarmed}},
		"a process panics":    {func(h *history.History) { h.Troubles = []string{"panic"} }, kinds{Trouble}},
	}.run(t)
}

func TestR48OnlyARefusalRulesARecordOut(t *testing.T) {
	cases{
		"unknown": {func(h *history.History) { store(h, plain, dropped) }, nil},
		"refused": {func(h *history.History) { store(h, plain, refused) }, kinds{workload.Invented}},
	}.run(t)
}

func TestLiveReads(t *testing.T) {
	reads := func(reader int32, log history.LogID, from int64, got []history.Entry) func(*history.History) {
		return func(h *history.History) { read(h, reader, log, from, got) }
	}
	cases{
		"two values at one offset":  {reads(tail, plain, 2, entries(2, dropped)), kinds{workload.Changed}},
		"cut off since":             {reads(tail, plain, 3, entries(3, dropped)), kinds{workload.Changed}},
		"altered":                   {reads(tail, plain, 2, entries(2, history.Garbled)), kinds{altered}},
		"refused":                   {reads(tail, plain, 2, entries(2, refused)), kinds{workload.Invented}},
		"skips between polls":       {reads(tail, plain, 1, entries(2, landed)), kinds{workload.Skipped}},
		"skips within a poll":       {reads(member, plain, -1, entries(0, first, gap, landed)), kinds{workload.Skipped}},
		"skips a committed record":  {reads(auditor, orders, 2, entries(6, unsureB)), kinds{workload.Skipped}},
		"skips an aborted record":   {reads(tail, orders, 2, entries(5, unsureA)), kinds{workload.Skipped}},
		"skips a compacted record":  {reads(tail, table, 0, entries(1, replacing)), nil},
		"goes back":                 {reads(tail, plain, 2, entries(1, second)), kinds{wentBack}},
		"is given a log again":      {reads(member, plain, -1, entries(1, second)), nil},
		"read_committed of aborted": {reads(auditor, orders, 2, entries(3, aborted)), kinds{abortedRead}},
		"read_uncommitted of it":    {reads(tail, orders, 2, entries(3, aborted)), nil},
		"moved, then compacted":     {reads(tail, table, 0, entries(0, replacing)), kinds{workload.Moved}},
		"two values, then compacted": {func(h *history.History) {
			read(h, tail, table, 0, entries(0, send(h, history.Write{Log: table, Key: 7})))
		}, kinds{workload.Changed}},
	}.run(t)
}

func TestTransactions(t *testing.T) {
	cases{
		"an unanswered commit failed": {func(h *history.History) { hide(h, orders, unsureA, unsureB) }, nil},
		"torn":                        {func(h *history.History) { hide(h, orders, unsureB) }, kinds{torn}},
		"aborted, and shown":          {func(h *history.History) { h.Transactions[unknownTxn-1].Outcome = workload.Refused }, kinds{abortedRead}},
		"committed, and hidden":       {func(h *history.History) { h.Transactions[abortedTxn-1].Outcome = workload.Acknowledged }, kinds{lostCommit}},
		"open in a partition":         {func(h *history.History) { h.Logs[orders].Stable = 7 }, kinds{hanging}},
		"open in a coordinator":       {func(h *history.History) { h.Unfinished = []string{"clerk"} }, kinds{hanging}},
		"not copied":                  {func(h *history.History) { h.Writes[copyB-1].Source = 0 }, kinds{miscopied}},
		"copied twice": {func(h *history.History) {
			store(h, copies, send(h, history.Write{Log: copies, Transaction: copyingTxn, Source: orderA}))
		}, kinds{miscopied}},
		"copied, and its offset not committed": {func(h *history.History) {
			store(h, copies, send(h, history.Write{Log: copies, Transaction: copyingTxn, Source: unsureA}))
		}, kinds{miscopied}},
	}.run(t)
}

func TestOffsets(t *testing.T) {
	latest := func(at time.Duration, offset int64, epoch int32) func(*history.History) {
		return func(h *history.History) { insertPoll(h, poll(at, history.Latest, "", plain, offset, epoch)) }
	}
	committed := func(at time.Duration, offsets ...int64) func(*history.History) {
		return func(h *history.History) {
			for i, offset := range offsets {
				insertPoll(h, poll(at+time.Duration(i), history.Committed, "g", plain, offset, 0))
			}
		}
	}
	cases{
		"below a poll":                    {latest(60, 2, 1), kinds{wentBack}},
		"below an earlier leader's":       {latest(60, 2, 2), kinds{wentBack}},
		"from a deposed leader":           {latest(60, 2, 0), nil},
		"below an acknowledgement":        {latest(5, 1, 1), kinds{wentBack}},
		"beside an acknowledgement":       {latest(4, 1, 1), nil},
		"below a read":                    {latest(10, 2, 1), kinds{wentBack}},
		"past the final end":              {latest(60, 4, 1), kinds{wentBack}},
		"stable, below a poll":            {func(h *history.History) { insertPoll(h, poll(60, history.Stable, "", orders, 7, 1)) }, kinds{wentBack}},
		"a commit is forgotten":           {committed(22, 1), kinds{wentBack}},
		"all commits are forgotten":       {committed(12, -1), kinds{wentBack}},
		"beside a commit":                 {committed(20, 1, 2), nil},
		"an unanswered commit lands late": {committed(40, 2, 3), nil},
		"it is shown, and then gone":      {committed(40, 3, 2), kinds{wentBack}},
		"shown before it was sent":        {committed(12, 2), kinds{workload.Invented}},
		"a first attempt arrives late":    {func(h *history.History) { h.Commits[0].Straggles = true; committed(40, 1)(h) }, nil},
		"of an aborted transaction": {func(h *history.History) { insertPoll(h, poll(20, history.Committed, "copiers", orders, 7, 0)) },
			kinds{workload.Invented}},
		"committed past what was read": {func(h *history.History) { h.Reads[3].Entries = entries(0, first) }, kinds{workload.Skipped}},
	}.run(t)
}

func TestTiers(t *testing.T) {
	tier := func(localStart int64) func(*history.History) {
		return func(h *history.History) { h.Logs[plain].Tiered, h.Logs[plain].LocalStart = true, localStart }
	}
	cases{
		"partly remote": {tier(2), nil},
		"all local":     {tier(0), kinds{unchecked}},
	}.run(t)
}

func TestGrowth(t *testing.T) {
	each := func(change func(minute int64, s *history.Sample)) func(*history.History) {
		return func(h *history.History) {
			for i := range h.Samples {
				change(int64(i), &h.Samples[i])
			}
		}
	}
	cases{
		"resident":          {each(func(m int64, s *history.Sample) { s.RSS += 3 * m << 20 }), kinds{grew}},
		"heap":              {each(func(m int64, s *history.Sample) { s.Heap += 2 * m << 20 }), kinds{grew}},
		"goroutines":        {each(func(m int64, s *history.Sample) { s.Goroutines += 3 * m }), kinds{grew}},
		"descriptors":       {each(func(m int64, s *history.Sample) { s.Descriptors += 5 * m }), kinds{grew}},
		"warming up":        {each(func(m int64, s *history.Sample) { s.Goroutines += 30 * min(m, 14) }), nil},
		"spikes":            {each(func(m int64, s *history.Sample) { s.Goroutines += 1000 * (m / 45) * (m % 2) }), nil},
		"across restarts":   {each(func(m int64, s *history.Sample) { s.PID, s.Goroutines = int(m/15), 60+100*(m/15) }), kinds{grew}},
		"within each life":  {each(func(m int64, s *history.Sample) { s.PID, s.Goroutines = int(m/15), 60+30*(m%15) }), kinds{grew}},
		"none lives long":   {each(func(m int64, s *history.Sample) { s.PID = int(m) }), kinds{unchecked}},
		"a node is silent":  {func(h *history.History) { h.Faults[0].Nodes = []int32{1, 101} }, kinds{unchecked}},
		"heap is not known": {each(func(_ int64, s *history.Sample) { s.Heap = 0 }), kinds{unchecked}},
	}.run(t)
}

func TestAnEmptyHistoryProvesNothing(t *testing.T) {
	result := History(&history.History{Logs: []history.Log{{Topic: "plain"}}})
	if want := map[workload.Kind]int{unchecked: 15}; !maps.Equal(result.Totals, want) || len(result.Findings) != examples {
		t.Errorf("want %v, of which %d are spelled out, and got\n%v", want, examples, result)
	}
}

func TestASavedHistoryIsJudgedTheSame(t *testing.T) {
	h := sound()
	store(h, plain, second)
	path := filepath.Join(t.TempDir(), "history")
	if err := h.Save(path); err != nil {
		t.Fatal(err)
	}
	opened, err := history.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := History(opened), History(h); !reflect.DeepEqual(got, want) || len(got.Findings) == 0 {
		t.Errorf("got\n%v\nwant\n%v", got, want)
	}
}
