package tier

import (
	"slices"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// State is what an image says of one partition's tiering. It never changes.
type State struct {
	metadata.Remote
	settings *config.Topic
	enabled  bool
	// undiscovered says that the metadata was restored, and that no leader has looked in the store since.
	undiscovered bool
}

// StateOf returns nil for a partition that has nothing to do with the store. One that had a
// state before keeps one, since a commit of its leader may still be on its way.
func StateOf(img *metadata.Image, id logstore.ID, settings *config.Topic, before *State) *State {
	remote, enabled := img.Remote(id.Partition), settings.Tiered && !metadata.IsInternalTopic(id.Name)
	if !enabled && before == nil && remote == (metadata.Remote{}) {
		return nil
	}
	return &State{remote, settings, enabled, enabled && remote.Version == 0 && img.Generation().Number > 0}
}

func (s *State) uploads() bool { return s.enabled && !s.settings.CopyDisabled && !s.settings.Compact }

// needs reports whether an object that serves offsets below end may still be read.
func (s *State) needs(end int64) bool { return end > s.Start && s.Holds() }

// InUse reports whether the store has records, or may come to. A local record may then go only if it is before Next.
func (s *State) InUse() bool { return s != nil && (s.uploads() || s.Holds() || s.undiscovered) }

// LocalSettings are those by which a replica keeps its log while the store is InUse.
func (s *State) LocalSettings() config.Topic {
	local := *s.settings
	if s.uploads() {
		local.Delete, local.RetentionBytes, local.RetentionAge = true, local.LocalRetentionBytes, local.LocalRetentionAge
	}
	return local
}

// First is the first offset that can be read, given that of a replica's own log.
func (s *State) First(local logstore.Offset) logstore.Offset {
	switch {
	case s == nil:
		return local
	case s.Holds() || s.undiscovered:
		return logstore.Offset(s.Start)
	}
	return max(local, logstore.Offset(s.Start))
}

// Continues reports whether a log carries on from what is tiered. Only after a loss of committed records does one not.
func Continues(log *logstore.Log, r metadata.Remote) bool {
	if int64(log.End()) < r.Next() {
		return false
	}
	last := logstore.Offset(r.End - 1)
	if !r.Holds() || last < log.Start() || slices.ContainsFunc(log.Damage(), func(d logstore.Damage) bool { return d.GuessedEpochs }) {
		return true
	}
	epoch := log.EpochAt(last)
	return epoch == r.LastEpoch || min(epoch, r.LastEpoch) == metadata.NoLeaderEpoch
}
