package consumers

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// Protocol is a type of group, as ListGroups names it.
type Protocol string

// The protocols of consumers.
const (
	Classic  Protocol = "classic"
	Consumer Protocol = "consumer" // KIP-848
)

// Heartbeat is how often members send heartbeats, and commit if they do that by the clock.
const Heartbeat = 200 * time.Millisecond

// Client is a consumer program.
type Client struct {
	Protocol Protocol
	// Command prepares a member, which starts a partition that has no committed offset from
	// its beginning, prints a record before it commits it, and leaves on SIGTERM.
	Command func(testing.TB, Seat) *exec.Cmd
	// Parse reads one line of the member's standard output.
	Parse func(line string) (Report, error)
	// DropsLast says that a member which ends may commit one record that it has not printed.
	DropsLast bool
}

// Seat is a member's place in a group.
type Seat struct {
	Bootstrap    []string
	Group, Topic string
	ClientID     string
	Session      time.Duration
}

// Report is what a member says of itself.
type Report struct {
	Reads      []workload.Record
	Commits    []Commit // Those that were acknowledged, if the client tells.
	Rebalances int      // Calls of its rebalance listener, if the client tells.
}

// Commit is a committed offset of one partition.
type Commit struct {
	Partition int32
	Offset    int64
}

// ParsePlain reads the lines "read PARTITION OFFSET VALUE" and "committed PARTITION OFFSET".
func ParsePlain(line string) (Report, error) {
	if strings.HasPrefix(line, "committed ") {
		var c Commit
		_, err := fmt.Sscanf(line, "committed %d %d", &c.Partition, &c.Offset)
		return Report{Commits: []Commit{c}}, err
	}
	var r workload.Record
	_, err := fmt.Sscanf(line, "read %d %d %s", &r.Partition, &r.Offset, &r.Value)
	return Report{Reads: []workload.Record{r}}, err
}
