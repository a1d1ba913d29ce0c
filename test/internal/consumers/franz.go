package consumers

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// memberVariable turns a test binary into a member, and holds its franzMember.
const memberVariable = "KONTIKI_TEST_MEMBER"

type franzMember struct {
	Seat
	Protocol    Protocol
	Cooperative bool
}

// FranzGo returns a client whose members are copies of the test binary. Its TestMain must call RunIfMember.
func FranzGo(protocol Protocol, cooperative bool) Client {
	return Client{Protocol: protocol, Parse: ParsePlain, Command: func(t testing.TB, seat Seat) *exec.Cmd {
		return rig.Self(t, memberVariable, franzMember{seat, protocol, cooperative})
	}}
}

// RunIfMember does not return in a process that FranzGo started.
func RunIfMember() {
	m, ok := rig.Role[franzMember](memberVariable)
	if !ok {
		return
	}
	client, err := kgo.NewClient(m.options()...)
	if err != nil {
		log.Fatal(err)
	}
	consumeUntilTerminated(client)
	os.Exit(0)
}

func (m franzMember) options() []kgo.Opt {
	balancer := kgo.RangeBalancer()
	if m.Cooperative {
		balancer = kgo.CooperativeStickyBalancer()
	}
	options := append(quickRetries(),
		kgo.SeedBrokers(m.Bootstrap...), kgo.ClientID(m.ClientID), kgo.ConsumerGroup(m.Group), kgo.ConsumeTopics(m.Topic),
		kgo.Balancers(balancer), kgo.SessionTimeout(m.Session), kgo.HeartbeatInterval(Heartbeat),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.FetchMaxWait(Heartbeat),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelInfo, func() string { return time.Now().Format("15:04:05.000 ") })),
	)
	if m.Protocol == Consumer {
		options = append(options, kgo.ServerSideBalancer())
	}
	return options
}

// quickRetries also refreshes metadata often. Until then franz-go 1.22 sends DescribeGroups and
// ConsumerGroupHeartbeat to a coordinator that refuses connections, without asking for a new one.
func quickRetries() []kgo.Opt {
	return []kgo.Opt{
		kgo.MetadataMaxAge(Heartbeat),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
	}
}

func consumeUntilTerminated(client *kgo.Client) {
	defer client.CloseAllowingRebalance()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	for ctx.Err() == nil {
		fetches := client.PollFetches(ctx)
		fetches.EachError(func(_ string, partition int32, err error) { log.Printf("partition %d: %v", partition, err) })
		next := map[int32]int64{}
		for r := range fetches.RecordsAll() {
			fmt.Printf("read %d %d %s\n", r.Partition, r.Offset, r.Value)
			next[r.Partition] = r.Offset + 1
		}
		if err := client.CommitRecords(context.Background(), fetches.Records()...); err != nil {
			log.Printf("committing %v: %v", next, err)
			clear(next)
		}
		for partition, offset := range next {
			fmt.Printf("committed %d %d\n", partition, offset)
		}
		client.AllowRebalance()
	}
}
