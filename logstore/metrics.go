package logstore

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/metrics"
)

// Collect adds the sizes of topics and the cleaner's and the scrub's metrics to a scrape. It reads no file.
func (s *Store) Collect(scrape *metrics.Scrape) {
	sizes, uncleanable, now := map[string]int64{}, 0, time.Now().UnixMilli()
	var damagedLogs, damagedOffsets int64
	for _, d := range s.dirs {
		for _, l := range d.list() {
			l.mu.Lock()
			sizes[l.id.Name] += l.size
			if l.compaction.pausedUntil > now {
				uncleanable++
			}
			for i, damage := range l.damage() {
				if damagedOffsets += int64(damage.To - damage.From); i == 0 {
					damagedLogs++
				}
			}
			l.mu.Unlock()
		}
	}
	// The largest go first, in case there are more than a scrape holds.
	for _, topic := range slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) }) {
		scrape.Add(metrics.TopicSize, float64(sizes[topic]), topic)
	}
	scrape.Add(metrics.OfflineDirs, float64(len(s.OfflineDirs())))
	scrape.Add(metrics.DirMoves, float64(s.mover.count()))
	scrape.Add(metrics.Uncleanable, float64(uncleanable))
	scrape.Add(metrics.CleanerRuns, float64(s.cleaner.runs.Load()))
	scrape.Add(metrics.CleanerBusy, time.Duration(s.cleaner.busyNanos.Load()).Seconds())
	scrape.Add(metrics.DamagedLogs, float64(damagedLogs))
	scrape.Add(metrics.DamagedOffsets, float64(damagedOffsets))
	scrape.Add(metrics.ScrubBytes, float64(s.scrubber.bytes.Load()))
	scrape.Add(metrics.ScrubPasses, float64(s.scrubber.passes.Load()))
	scrape.Add(metrics.ScrubLastPass, float64(s.scrubber.lastPassMillis.Load())/1000)
}
