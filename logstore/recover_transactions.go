package logstore

import (
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/aborts"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// adoptAborts gives the segments the abort indexes that the checkpoint has sealed. None is read until it is needed.
func (r *recovery) adoptAborts(listed []checkpoint.Segment) {
	for i, saved := range listed {
		if saved.Aborts == 0 {
			continue
		}
		end, last := r.saved.RecoveryPoint, i == len(listed)-1
		if !last {
			end = listed[i+1].Base
		}
		r.segments[i].aborts = aborts.Adopt(aborts.Seal{Count: saved.Aborts, CRC: saved.AbortsCRC, Oldest: saved.OldestAborted}, end, last)
	}
}

// replayMarkers finds what no snapshot holds: the aborts past the recovery point, and
// the transactions that have ended, but not below the high watermark.
func (r *recovery) replayMarkers() error {
	if !r.sawMarker && !r.saved.Ending {
		return nil
	}
	end := r.end.Load()
	highWatermark := min(max(r.saved.HighWatermark, r.saved.Start, r.segments[0].base), end)
	p := &replay{Log: r.Log, from: min(highWatermark, r.recovery.offset), upTo: end, settledTo: highWatermark, pastHoles: true}
	p.onAbort = func(e aborts.Entry) {
		if e.Marker >= r.recovery.offset {
			r.segments[r.segmentAt(e.Marker)].noteAbort(e)
		}
	}
	if err := p.run(); err != nil {
		return err
	}
	r.unseen = joinUnseen(r.unseen, p.missed)
	r.producers.AdoptEnding(&p.table, end)
	return nil
}

// settleAborts makes the files agree with the abort indexes.
func (r *recovery) settleAborts() error {
	for _, s := range r.segments {
		if s.aborts == nil {
			continue
		}
		var err error
		if !r.abortFiles[s.base] {
			err = r.loadAborts(s)
		}
		delete(r.abortFiles, s.base)
		if err == nil {
			err = s.aborts.Write(r.dir.disk, r.pathAt(s.base, aborts.Suffix))
		}
		// Without room, the entries stay in memory. Damage fails the reads that need them.
		if err != nil && !vfs.NoSpace(err) && !segment.IsCorruption(err) {
			return err
		}
	}
	for base := range r.abortFiles {
		if err := r.removeFiles(base, aborts.Suffix); err != nil {
			return err
		}
	}
	return nil
}
