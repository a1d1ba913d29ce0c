// Package member holds what the protocols of membership share.
package member

import (
	"encoding/hex"
	"fmt"
	"math"
	"time"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/metadata"
)

// Topic is where groups are stored.
const Topic = "__consumer_offsets"

// MaxTextBytes is what a string in a record's key, or in an older reply, can hold.
const MaxTextBytes = math.MaxInt16

// MaxBytes is the limit on each kind of data that clients can have one step write:
// a commit, a group's metadata or its assignments. It is 16 MiB, or less where two
// of those and a group's names would not fit in a segment, as a step's batch must.
func MaxBytes(step *coordinator.Step) int {
	const most, names = 16 << 20, 64 << 10
	var overrides map[string]string
	if topic := step.Image.Topic(Topic); topic != nil {
		overrides = topic.Config
	}
	segment := step.Config.Topic(overrides).SegmentBytes
	return int(min(most, max(segment/2-names, segment/4)))
}

// NewID returns a member ID of Kafka's form. A long prefix is cut short.
func NewID(prefix string) string {
	id := metadata.NewUUID()
	digits := hex.EncodeToString(id[:])
	return fmt.Sprintf("%.255s-%s-%s-%s-%s-%s", prefix, digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:])
}

// Client is the connection that a member speaks through.
type Client struct {
	// Host is as Kafka shows it: the address after a slash.
	ID, Host string
}

// Committer is who claims the right to commit a group's offsets. A tool or a
// consumer outside the group has no member ID and a negative generation.
type Committer struct {
	MemberID   string
	InstanceID *string
	// Generation is the member's epoch under the consumer protocol.
	Generation int32
	// Version is that of the request.
	Version       int16
	Transactional bool
}

// Answer sends resp, or else refusal, once what the step has seen has committed.
func Answer[R any](step *coordinator.Step, reply func(*R, error), resp *R, refusal error) {
	step.Reply(func(err error) {
		if err != nil {
			reply(nil, err)
		} else {
			reply(resp, refusal)
		}
	})
}

// Millis is a timeout as requests and records give it.
func Millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
