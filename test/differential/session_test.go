//go:build interop

package differential

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

const timeoutMillis = 30_000

// A session is one scenario's view of both clusters. The methods that return a session
// return a changed copy, which shares the connections.
type session struct {
	t    *testing.T
	rand *rand.Rand

	run            *run
	kafka, kontiki client
	node           int32
	label, suffix  string
	ignored        []string
	undeclared     map[string]map[string]string // by kind, then by where and what: the full report
}

// on sends to another node than broker 1.
func (s session) on(node int32) session {
	s.node = node
	return s
}

// as sends as another user of a secured cluster than its administrator, on new connections.
func (s session) as(user string) session {
	s.kafka, s.kontiki = newClient(s.t, s.run.kafka, user), newClient(s.t, s.run.kontiki, user)
	return s
}

// about names a case, for reports and for the patterns of declared differences.
func (s session) about(what string) session {
	s.label += "/" + what
	return s
}

// ignoring leaves out the fields with these names, where a case gives a server a free choice.
func (s session) ignoring(fields ...string) session {
	s.ignored = slices.Concat(s.ignored, fields)
	return s
}

// name makes a name for a topic or group that no other scenario or run has.
func (s session) name(base string) string { return base + s.suffix }

// versions lists those that Kontiki's brokers advertise.
func (s session) versions(key kmsg.Key) []int16 { return s.run.advertised[key] }

// pick draws one of the choices. Repeat a choice to make it likelier.
func pick[T any](s session, choices ...T) T { return choices[s.rand.IntN(len(choices))] }

// some draws a list of least to most items.
func some[T any](s session, least, most int, draw func() T) []T {
	items := make([]T, least+s.rand.IntN(most-least+1))
	for i := range items {
		items[i] = draw()
	}
	return items
}

// ask sends req to both clusters at once and compares the replies. It returns Kafka's,
// which is nil if Kafka closed the connection.
func ask(s session, req kmsg.Request) kmsg.Response {
	s.t.Helper()
	var kafka, kontiki kmsg.Response
	var both errgroup.Group
	translated := s.run.aliases.translate(req)
	both.Go(func() (err error) { kafka, err = s.kafka.exchange(s.node, req); return err })
	both.Go(func() (err error) { kontiki, err = s.kontiki.exchange(s.node, translated); return err })
	must(s.t, both.Wait())
	s.compare(req, kafka, kontiki)
	return kafka
}

// await repeats req to each cluster until its reply is ready, and compares those replies.
// Use it after a change that reaches a broker some time after it was acknowledged.
func await[R kmsg.Response](s session, req kmsg.Request, ready func(R) bool) R {
	s.t.Helper()
	kafka, kontiki := poll(s, s.kafka, req, ready), poll(s, s.kontiki, s.run.aliases.translate(req), ready)
	s.compare(req, kafka, kontiki)
	return kafka
}

func poll[R kmsg.Response](s session, c client, req kmsg.Request, ready func(R) bool) (reply R) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprintf("%s: %s's reply to %s", s.label, c.Name, kmsg.NameForKey(req.Key())), func() error {
		resp, err := c.exchange(s.node, req)
		var ok bool
		if reply, ok = resp.(R); err != nil || ok && ready(reply) {
			return err
		}
		return fmt.Errorf("it is still %s", brief(resp))
	})
	return reply
}

// A topic is known to both clusters. Its ID is Kafka's.
type topic struct {
	name string
	id   [16]byte
}

// createTopic makes a topic with one list of replicas for each partition, all of one length,
// and waits until it is served.
// settings alternate names and values. Topics go when the scenario ends.
func (s session) createTopic(base string, replicas [][]int32, settings ...string) topic {
	s.t.Helper()
	asked := kmsg.CreateTopicsRequestTopic{Topic: s.name(base), NumPartitions: -1, ReplicationFactor: -1}
	for i, ids := range replicas {
		asked.ReplicaAssignment = append(asked.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: ids})
	}
	for pair := range slices.Chunk(settings, 2) {
		asked.Configs = append(asked.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: pair[0], Value: &pair[1]})
	}
	req := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: timeoutMillis, Topics: []kmsg.CreateTopicsRequestTopic{asked}}
	created := ask(s, req).(*kmsg.CreateTopicsResponse).Topics[0]
	if created.ErrorCode != 0 {
		s.t.Fatalf("Kafka did not create the topic: %s", brief(created))
	}
	t := topic{created.Topic, created.TopicID}
	for node := int32(1); node <= brokerCount; node++ {
		await(s.on(node), metadataRequest(12, t.name), func(r *kmsg.MetadataResponse) bool { return r.Topics[0].ErrorCode == 0 })
	}
	for i, ids := range replicas {
		for _, id := range ids {
			s.on(id).awaitHighWatermark(t, int32(i), 0)
		}
	}
	return t
}

// awaitHighWatermark waits until the session's broker, leader or follower, serves a partition up to offset.
func (s session) awaitHighWatermark(t topic, partition int32, offset int64) {
	s.t.Helper()
	await(s, fetchRequest(12, fetchTopic(t, fetchPartition(partition, offset))), func(r *kmsg.FetchResponse) bool {
		p := r.Topics[0].Partitions[0]
		return p.ErrorCode == 0 && p.HighWatermark == offset
	})
}

// freeze stops a node of each cluster with SIGSTOP, until thaw is called or the scenario ends.
func (s session) freeze(node int32) (thaw func()) {
	signal := func(sig syscall.Signal) {
		must(s.t, syscall.Kill(s.kafka.Pids[node], sig))
		must(s.t, syscall.Kill(s.kontiki.Pids[node], sig))
	}
	thaw = func() { signal(syscall.SIGCONT) }
	s.t.Cleanup(thaw)
	signal(syscall.SIGSTOP)
	return thaw
}

// deleteTopics leaves both clusters with none but internal topics.
func (s session) deleteTopics() {
	for _, c := range []client{s.kafka, s.kontiki} {
		for node := int32(1); node <= brokerCount; node++ {
			poll(s.on(node), c, metadataRequest(12), func(r *kmsg.MetadataResponse) bool {
				req := &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: timeoutMillis}
				for _, t := range r.Topics {
					if !t.IsInternal {
						req.TopicNames = append(req.TopicNames, *t.Topic)
					}
				}
				_, err := c.exchange(node, req)
				must(s.t, err)
				return len(req.TopicNames) == 0
			})
		}
	}
}

func brief(message any) string {
	text, _ := json.Marshal(message) // Protocol messages hold nothing that JSON lacks.
	return fmt.Sprintf("%.900s", briefNoise.ReplaceAll(text, nil))
}
