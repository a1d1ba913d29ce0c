package wire

import "github.com/twmb/franz-go/pkg/kmsg"

// A Mark is an empty tagged field that a node adds to one of Kafka's requests. Its number is far above Kafka's.
type Mark uint32

const (
	// Unjudged on an Envelope says that its sender relies on the controller's authorizer.
	Unjudged Mark = 10_001 + iota
	// OfNode on a ListOffsets says that a broker asks for itself, and not as a client.
	OfNode
)

// Put marks the request that has tags.
func (m Mark) Put(tags *kmsg.Tags) { tags.Set(uint32(m), nil) }

// IsIn reports whether the request that has tags is marked.
func (m Mark) IsIn(tags *kmsg.Tags) (found bool) {
	tags.Each(func(tag uint32, _ []byte) { found = found || tag == uint32(m) })
	return found
}
