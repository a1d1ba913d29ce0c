package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
)

// Kctl runs a command against the cluster, as a client. Its output also goes to the watcher, if there is one.
func (c *Cluster) Kctl(ctx context.Context, watcher io.Writer, args ...string) error {
	connection := []string{"--bootstrap-server", strings.Join(c.Bootstrap(), ",")}
	if c.Secured {
		connection = append(connection, "--command-config", c.Security().ClientFile(devcluster.Admin))
	}
	return c.run(ctx, watcher, slices.Concat(args, connection))
}

func (c *Cluster) run(ctx context.Context, watcher io.Writer, args []string) error {
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, filepath.Join(c.Bin, "kctl"), args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for the run, which ends in good order.
	if cmd.Stdout = &output; watcher != nil {
		cmd.Stdout = io.MultiWriter(&output, watcher)
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("kctl %s: %w: %s", strings.Join(args[:2], " "), err, bytes.TrimSpace(output.Bytes()))
	}
	return nil
}

// Ask sends a request straight to the node, whatever links are cut.
func (n *Node) Ask(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	client := n.cluster.dialer.Client(n.backend)
	defer client.Close()
	return client.Do(ctx, request)
}

// Status is the node's own view of the quorum.
func (n *Node) Status(ctx context.Context) (wire.VoterState, error) {
	client := n.cluster.dialer.Client(n.backend)
	defer client.Close()
	return peer.Ask(ctx, client, wire.VoterStatus, struct{}{})
}

// How long a frozen node is waited for.
const (
	aimTime    = 400 * time.Millisecond
	sampleTime = 3 * time.Second
)

// glance asks all the nodes at once, and returns the answers that came in time.
func glance[T any](ctx context.Context, nodes []*Node, limit time.Duration, ask func(*Node, context.Context) (T, error)) (answers []T) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, n := range nodes {
		asking.Go(func() {
			if answer, err := ask(n, ctx); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers = append(answers, answer)
			}
		})
	}
	asking.Wait()
	return answers
}

// Active is the view of the controller that leads in the latest epoch.
func (c *Cluster) Active(ctx context.Context) (active wire.VoterState, ok bool) {
	for _, state := range glance(ctx, c.Controllers, aimTime, (*Node).Status) {
		if state.Role == wire.RoleLeader && (!ok || state.Epoch > active.Epoch) {
			active, ok = state, true
		}
	}
	return active, ok
}

// Partition is what a broker says of one.
type Partition struct {
	Topic string
	kmsg.MetadataResponseTopicPartition
}

func (p Partition) String() string { return fmt.Sprintf("%s:%d", p.Topic, p.Partition) }

func (n *Node) partitions(ctx context.Context) (partitions []Partition, err error) {
	response, err := n.Ask(ctx, kmsg.NewPtrMetadataRequest())
	if err != nil {
		return nil, fmt.Errorf("%v: %w", n, err)
	}
	view := response.(*kmsg.MetadataResponse)
	for _, topic := range view.Topics {
		for _, p := range topic.Partitions {
			partitions = append(partitions, Partition{*topic.Topic, p})
		}
	}
	slices.SortFunc(partitions, func(a, b Partition) int { return strings.Compare(a.String(), b.String()) })
	return partitions, nil
}

// Partitions returns the freshest view that a broker has, in order of names, or nothing if none answers.
func (c *Cluster) Partitions(ctx context.Context) (freshest []Partition) {
	most := int32(-1)
	for _, view := range glance(ctx, c.Brokers, aimTime, (*Node).partitions) {
		var epochs int32
		for _, p := range view {
			epochs += p.LeaderEpoch
		}
		if epochs > most {
			freshest, most = view, epochs
		}
	}
	return freshest
}

// CheckWhole returns nil if every node is up, every replica is in sync and nothing is being moved.
// It asks each broker, since one that has just lost its data may still be in sync in the view of the others.
func (c *Cluster) CheckWhole(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	for _, n := range c.Brokers {
		if _, err := n.get(ctx, "/readyz"); err != nil {
			return err
		}
		partitions, err := n.partitions(ctx)
		if err != nil {
			return err
		}
		for _, p := range partitions {
			if p.Leader < 0 || len(p.Replicas) != Replicas || len(p.ISR) != Replicas {
				return fmt.Errorf("%v says that %v has leader %d, replicas %v and ISR %v", n, p, p.Leader, p.Replicas, p.ISR)
			}
		}
		if copies, _ := filepath.Glob(filepath.Join(n.DataDir, "*", "*-future")); len(copies) > 0 {
			return fmt.Errorf("%v is still moving a log to %s", n, copies[0])
		}
	}
	return errors.Join(c.Network.Err(), c.Kctl(ctx, nil, "cluster", "health"))
}

var httpClient = http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}

func (n *Node) get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.http+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", n, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%v answers %s with %s: %s", n, path, response.Status, bytes.TrimSpace(body))
	}
	return body, err
}

// Sample measures each process that serves.
func (c *Cluster) Sample(ctx context.Context) []history.Sample {
	return glance(ctx, c.Nodes(), sampleTime, (*Node).sample)
}

func (n *Node) sample(ctx context.Context) (history.Sample, error) {
	n.mu.Lock()
	l := n.life
	n.mu.Unlock()
	s := history.Sample{Node: n.ID, PID: l.Pid()}
	text, err := n.get(ctx, "/metrics")
	if err != nil {
		return s, err
	}
	for name, field := range map[string]*int64{
		"process_resident_memory_bytes": &s.RSS, "go_memstats_heap_inuse_bytes": &s.Heap, "go_goroutines": &s.Goroutines, "process_open_fds": &s.Descriptors,
	} {
		_, rest, _ := bytes.Cut(text, []byte("\n"+name+" "))
		figure, _, _ := bytes.Cut(rest, []byte("\n"))
		value, err := strconv.ParseFloat(string(figure), 64)
		if err != nil {
			return s, err
		}
		*field = int64(value)
	}
	if !l.running() {
		return s, os.ErrProcessDone // The answer may be its successor's.
	}
	return s, nil
}

// SaveProfiles writes the goroutines and the heap of each node that answers beside its log.
func (c *Cluster) SaveProfiles(ctx context.Context) {
	for _, n := range c.Nodes() {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		for file, path := range map[string]string{"goroutines.txt": "goroutine?debug=2", "heap.pprof": "heap"} {
			if profile, err := n.get(ctx, "/debug/pprof/"+path); err == nil {
				_ = os.WriteFile(filepath.Join(n.Dir, file), profile, 0o644) // They are only an aid.
			}
		}
		cancel()
	}
}
