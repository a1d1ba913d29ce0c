package decide

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// maxNamedPartitions is how many partitions a check names as risks, and as warnings.
	maxNamedPartitions = 20
	// maxWarningsPerTopic keeps one topic, such as that of the groups' offsets, from hiding the others.
	maxWarningsPerTopic = 3
)

// CheckStop says what stopping a node would put at risk, with every leased node counted as down.
func CheckStop(img *metadata.Image, f Facts, id metadata.BrokerID) (wire.StopCheck, error) {
	if err := checkNode(img, f, id); err != nil {
		return wire.StopCheck{}, err
	}
	return checkStop(img, f, id), nil
}

func checkStop(img *metadata.Image, f Facts, stopping ...metadata.BrokerID) wire.StopCheck {
	s := outage{img: img, stopping: stopping}
	for lease := range img.Leases() {
		if !slices.Contains(stopping, lease.Node) {
			s.leased = append(s.leased, lease.Node)
		}
	}
	s.gone = slices.Concat(stopping, s.leased)
	s.checkQuorum(f)
	s.checkPartitions()
	return s.StopCheck
}

// outage is a stop that is being weighed.
type outage struct {
	wire.StopCheck
	img *metadata.Image
	// gone is those that would stop, and the others that are leased.
	stopping, leased, gone []metadata.BrokerID
}

func (s *outage) checkQuorum(f Facts) {
	voters := slices.Sorted(maps.Keys(f.Voters))
	majority := len(voters)/2 + 1
	if majority == len(voters) && slices.ContainsFunc(s.stopping, f.isVoter) {
		s.checkLossOfQuorum(len(voters))
		return
	}
	staying := slices.DeleteFunc(slices.Clone(voters), func(id metadata.BrokerID) bool { return slices.Contains(s.stopping, id) })
	left, reasons := countReady(staying, f.Voters, func(id metadata.BrokerID) bool { return slices.Contains(s.leased, id) })
	if left < majority {
		s.Risks = append(s.Risks, fmt.Sprintf("the quorum would have %d of %d controllers caught up, and needs %d%s", left, len(voters), majority, reasons))
	}
}

// checkLossOfQuorum is for a stop that no quorum of this size could outlast. A broker
// that stops meanwhile stays in its ISRs, which then take no write with acks=all.
func (s *outage) checkLossOfQuorum(voters int) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(
		"a quorum of %d has no controller to spare: until this one is back, no leader is elected and no topic changes", voters))
	for _, id := range s.leased {
		if s.img.Broker(id).Active() {
			s.Risks = append(s.Risks, fmt.Sprintf("broker %d has a stop lease and still runs, and needs the quorum to leave its ISRs: stop it first", id))
		}
	}
}

func (s *outage) checkPartitions() {
	var risks, warnings findings
	for t := range s.img.Topics() {
		ofEarlierTopics := len(warnings.named)
		for i, p := range t.Partitions() {
			least, left := s.img.MinISR(t, p), len(p.ISR)-countAmong(p.ISR, s.gone)
			switch settled := p.ReplicationFactor(); {
			case left >= least:
			case settled > least:
				risks.add(func() string {
					return fmt.Sprintf("%s-%d would have %d in sync, and its minimum is %d%s", t.Name, i, left, least, s.absentees(p))
				})
			case countAmong(p.Replicas, s.stopping) > 1: // One at a time, it could still be read.
				risks.add(func() string {
					return fmt.Sprintf("%s-%d has no replica to spare, and would lose several at once", t.Name, i)
				})
			case countAmong(p.Replicas, s.stopping) == 0:
			case len(warnings.named)-ofEarlierTopics == maxWarningsPerTopic:
				warnings.more++
			default:
				warnings.add(func() string {
					return fmt.Sprintf("%s-%d has no replica to spare (%d, with a minimum ISR of %d): %s", t.Name, i, settled, least, consequence(left))
				})
			}
		}
	}
	s.Risks, s.Warnings = append(s.Risks, risks.lines()...), append(s.Warnings, warnings.lines()...)
}

func consequence(inSync int) string {
	if inSync == 0 {
		return "it will be offline"
	}
	return "it will refuse acks=all"
}

// absentees explains the replicas of p that do not count, apart from those that would stop.
func (s *outage) absentees(p *metadata.Partition) (reasons string) {
	for _, id := range without(p.Replicas, s.stopping...) {
		switch {
		case slices.Contains(s.leased, id):
			reasons += fmt.Sprintf("; %d has a stop lease", id)
		case !s.img.Broker(id).Active():
			reasons += fmt.Sprintf("; %d is down", id)
		case p.IsOffline(id):
			reasons += fmt.Sprintf("; %d has it on a failed disk", id)
		case !slices.Contains(p.ISR, id):
			reasons += fmt.Sprintf("; %d lags", id)
		}
	}
	return reasons
}

// findings names the first partitions of a kind, and counts the rest.
type findings struct {
	named []string
	more  int
}

func (f *findings) add(describe func() string) {
	if len(f.named) == maxNamedPartitions {
		f.more++
		return
	}
	f.named = append(f.named, describe())
}

func (f *findings) lines() []string {
	if f.more == 0 {
		return f.named
	}
	return append(f.named, fmt.Sprintf("likewise for %d more", f.more))
}
