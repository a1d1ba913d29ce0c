package group

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

// markersOf gives each record of an ended transaction its marker, by their places in the log.
// stable is the place of the first record of a transaction that is still open.
func markersOf(log []entry) (markers map[int]int, stable int) {
	markers, stable = map[int]int{}, len(log)
	next := map[int64]int{}
	for i := len(log) - 1; i >= 0; i-- {
		switch marker, ended := next[log[i].producerID]; {
		case log[i].marker != nil:
			next[log[i].producerID] = i
		case ended:
			markers[i] = marker
		case log[i].producerID >= 0:
			stable = i
		}
	}
	return markers, stable
}

// latestOf finds each key's last record before end that is plain or was committed.
func latestOf(log []entry, markers map[int]int, end int) map[string]int {
	latest := map[string]int{}
	for i, e := range log[:end] {
		if marker, ended := markers[i]; e.producerID < 0 || ended && log[marker].marker.Commit {
			latest[string(e.Key)] = i
		}
	}
	return latest
}

// compact drops, below the last stable offset, any of the superseded and aborted records, any
// tombstone with nothing left before it, and any marker with no record left.
func compact(t *rapid.T, log []entry) (kept []entry) {
	markers, stable := markersOf(log)
	latest, seen, needed := latestOf(log, markers, stable), map[string]bool{}, map[int]bool{}
	drop := rapid.SliceOfN(rapid.Bool(), len(log), len(log)).Draw(t, "dropped")
	for i, e := range log {
		key := string(e.Key)
		last, live := latest[key]
		needless := !live || i != last || e.Value == nil && !seen[key]
		if e.marker != nil {
			needless = !needed[i]
		}
		if i < stable && needless && drop[i] {
			continue
		}
		kept, seen[key] = append(kept, e), true
		if marker, ended := markers[i]; ended {
			needed[marker] = true
		}
	}
	return kept
}

// winners is the offsets that the log holds, found without a machine: of each partition's
// records that are plain or were committed, the last.
func winners(log []entry) map[string]int64 {
	markers, _ := markersOf(log)
	offsets := map[string]int64{}
	for _, i := range latestOf(log, markers, len(log)) {
		var key kmsg.OffsetCommitKey
		var value kmsg.OffsetCommitValue
		if e := log[i]; e.Key[1] == offsetKeyType && e.Value != nil && decode(e.Record, &key, &value) == nil {
			offsets[fmt.Sprint(key.Group, " ", key.Topic, "/", key.Partition)] = value.Offset
		}
	}
	return offsets
}

func committedIn(m *machine) map[string]int64 {
	offsets := map[string]int64{}
	for _, g := range m.groups {
		for topic, partitions := range g.offsets {
			for partition, c := range partitions {
				offsets[fmt.Sprint(g.id, " ", topic, "/", partition)] = c.offset
			}
		}
	}
	return offsets
}
