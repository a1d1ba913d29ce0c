package crowd

import (
	"fmt"
	"slices"

	"github.com/kontiki-log/kontiki/metadata"
)

// CheckWhole fails unless there are at least so many partitions, each with every replica in sync and the first one leading.
func CheckWhole(img *metadata.Image, partitions int) error {
	found := 0
	for t := range img.Topics() {
		for i, p := range t.Partitions() {
			if found++; len(p.ISR) != replicationFactor || p.Leader != p.Replicas[0] {
				return fmt.Errorf("%s-%d is not whole: %+v", t.Name, i, *p)
			}
		}
	}
	if found < partitions {
		return fmt.Errorf("there are %d partitions, want %d", found, partitions)
	}
	return nil
}

// CheckMoved fails unless a broker led something, has left every ISR, and has handed each
// partition that it led to another replica at a new epoch, while no other leader changed.
func CheckMoved(before, after *metadata.Image, gone metadata.BrokerID) error {
	moved := 0
	for t := range before.Topics() {
		now := after.TopicByID(t.ID)
		if now == nil {
			return fmt.Errorf("%s has vanished", t.Name)
		}
		for i, was := range t.Partitions() {
			is := now.Partition(i)
			wellLed := is.Leader == was.Leader
			if was.Leader == gone {
				wellLed = slices.Contains(was.ISR, is.Leader) && is.LeaderEpoch > was.LeaderEpoch
				moved++
			}
			if !wellLed || slices.Contains(is.ISR, gone) {
				return fmt.Errorf("without broker %d, %s-%d went from %+v to %+v", gone, t.Name, i, *was, *is)
			}
		}
	}
	if moved == 0 {
		return fmt.Errorf("broker %d led nothing", gone)
	}
	return nil
}
