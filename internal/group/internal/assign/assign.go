// Package assign shares partitions among the members of a consumer group. Its
// functions are pure: the same group always gets the same result.
//
// Every partition of a topic that has a subscriber goes to exactly one subscriber.
// A result has a list for each of Group.Members, in the order of Compare.
package assign

import (
	"bytes"
	"cmp"

	"github.com/kontiki-log/kontiki/metadata"
)

// Group is what an assignor knows.
type Group struct {
	// Topics are in the order of their IDs.
	Topics []Topic
	// Subscriptions are ascending lists of indexes into Topics. Members that read
	// the same topics should share one, since the work grows with their total length.
	Subscriptions [][]int
	Members       []Member
}

// Topic is a topic that exists.
type Topic struct {
	ID         metadata.UUID
	Partitions int32
}

// Member is one consumer.
type Member struct {
	ID string
	// Instance is the group.instance.id of a static member, and otherwise empty.
	Instance string
	// Subscription is an index into Group.Subscriptions.
	Subscription int
	// Current is what it was given last time, which may no longer exist or be subscribed to.
	Current []metadata.PartitionID
}

// Compare orders partitions by topic ID and then by index.
func Compare(a, b metadata.PartitionID) int {
	if a.Topic != b.Topic {
		return bytes.Compare(a.Topic[:], b.Topic[:])
	}
	return cmp.Compare(a.Index, b.Index)
}

// positions lists the indexes of n things.
func positions(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}
