package logstore

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/metrics"
)

// Collect adds the sizes of topics and the cleaner's metrics to a scrape. It reads no file.
func (s *Store) Collect(scrape *metrics.Scrape) {
	sizes, uncleanable, now := map[string]int64{}, 0, time.Now().UnixMilli()
	for _, d := range s.dirs {
		for _, l := range d.list() {
			l.mu.Lock()
			sizes[l.id.Name] += l.size
			if l.compaction.pausedUntil > now {
				uncleanable++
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
}
