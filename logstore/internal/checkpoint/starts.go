package checkpoint

import "github.com/kontiki-log/kontiki/metadata"

// StartsFile holds Starts of a directory's State, for when StateFile is lost.
const StartsFile = "kontiki-starts"

// Starts is the part of a State that the segments cannot tell: which records are deleted.
func (s State) Starts() State {
	starts := State{CleanEpoch: metadata.NoBrokerEpoch}
	for i := range s.Logs {
		if l := &s.Logs[i]; l.Start > 0 {
			starts.Logs = append(starts.Logs, Log{Name: l.Name, Topic: l.Topic, Partition: l.Partition, Start: l.Start})
		}
	}
	return starts
}
