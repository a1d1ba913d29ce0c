package decide

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const testClusterID = "q1Sh-9_ISia_zwGINzRvyQ"

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// cluster stands in for the controller: it commits each decision at once, through
// the log's encoding, and checks the package's invariants on the result.
type cluster struct {
	t       failer
	cfg     *config.Config
	img     *metadata.Image
	reports Reports
	lastID  uint64
}

func newCluster(t failer, settings map[string]string) *cluster {
	c := &cluster{t: t, img: metadata.Empty(), reports: Reports{}}
	c.configure(settings)
	c.commit(Bootstrap(c.img, c.cfg, testClusterID, newestLevels()))
	return c
}

func (c *cluster) configure(settings map[string]string) {
	all := map[string]string{
		"process.roles": "controller", "node.id": "101", "controller.quorum.voters": "101@localhost:9093",
		"controller.listener.names": "CONTROLLER", "listeners": "CONTROLLER://localhost:9093", "log.dirs": "/data",
	}
	maps.Copy(all, settings)
	var err error
	if c.cfg, err = config.Parse(all, config.RoleController); err != nil {
		c.t.Fatalf("%v", err)
	}
}

func (c *cluster) newID() (id metadata.UUID) {
	c.lastID++
	binary.BigEndian.PutUint64(id[8:], c.lastID)
	return id
}

func (c *cluster) commit(records []metadata.Record) {
	c.t.Helper()
	if len(records) == 0 {
		return
	}
	entry, err := metadata.DecodeEntry(metadata.Entry{ID: c.newID(), Parent: c.img.LastEntry(), Records: records}.Encode())
	if err != nil {
		c.t.Fatalf("%v", err)
	}
	before := c.img
	if c.img, _, err = before.ApplyEntry(before.Offset()+1, entry); err != nil {
		c.t.Fatalf("%v", err)
	}
	leaseEnded := slices.ContainsFunc(slices.Collect(before.Leases()), func(l *metadata.Lease) bool { return c.img.Lease(l.Node) == nil })
	for topic := range c.img.Topics() {
		for i, p := range topic.Partitions() {
			if broken := brokenInvariant(c.img, topic, before.Partition(metadata.PartitionID{Topic: topic.ID, Index: i}), p, leaseEnded); broken != "" {
				c.t.Fatalf("%s-%d: %s: %+v", topic.Name, i, broken, *p)
			}
		}
	}
	if leaseEnded {
		c.commit(TendMoves(c.img))
	}
}

func brokenInvariant(img *metadata.Image, t *metadata.Topic, old, p *metadata.Partition, leaseEnded bool) string {
	active := func(id metadata.BrokerID) bool { return img.Broker(id).Active() }
	switch {
	case slices.ContainsFunc(p.ISR, func(id metadata.BrokerID) bool { return !active(id) }):
		return "an inactive broker is in the ISR"
	case p.Leader == metadata.NoBroker && (len(p.ISR) > 0 || slices.ContainsFunc(p.ELR, active)):
		return "no leader, though one could be elected"
	case len(p.ISR) >= img.MinISR(t, p) && len(p.ELR)+len(p.LastKnownELR) > 0:
		return "an ELR beside a full ISR"
	case old != nil && old != p && p.Epoch != old.Epoch+1:
		return "a change that does not raise the partition epoch"
	case old != nil && endsEpoch(img, t, old, p) != (p.LeaderEpoch == old.LeaderEpoch+1):
		return "the leader epoch does not follow the leader and the replicas"
	case p.Throttle != 0 && !p.Moving():
		return "a throttle without a move"
	case (old != p || !leaseEnded) && (&change{Partition: *p, img: img, topic: t}).moveIsDone():
		return "a move that could finish"
	}
	return ""
}

// registration is a new incarnation of a broker, on its usual disk, after a crash.
func (c *cluster) registration(id metadata.BrokerID) *kmsg.BrokerRegistrationRequest {
	req := kmsg.NewPtrBrokerRegistrationRequest()
	req.BrokerID, req.ClusterID, req.IncarnationID, req.PreviousBrokerEpoch = int32(id), testClusterID, c.newID(), -1
	req.Listeners = []kmsg.BrokerRegistrationRequestListener{{Name: "PLAINTEXT", Host: "localhost", Port: 9092}}
	req.LogDirs = [][16]byte{{0xd1, byte(id)}}
	for name, r := range metadata.SupportedFeatures() {
		req.Features = append(req.Features, kmsg.BrokerRegistrationRequestFeature{Name: name, MinSupportedVersion: r.Min, MaxSupportedVersion: r.Max})
	}
	return req
}

func (c *cluster) register(req *kmsg.BrokerRegistrationRequest, inSession bool) Decision[*kmsg.BrokerRegistrationResponse] {
	d := RegisterBroker(c.img, c.cfg, req, inSession)
	c.commit(d.Records)
	return d
}

// beat is the heartbeat of a broker that has all the metadata.
func (c *cluster) beat(id metadata.BrokerID) *kmsg.BrokerHeartbeatRequest {
	return &kmsg.BrokerHeartbeatRequest{BrokerID: int32(id), BrokerEpoch: c.epoch(id), CurrentMetadataOffset: c.img.Offset()}
}

func (c *cluster) heartbeat(req *kmsg.BrokerHeartbeatRequest, handoverSeen bool) *kmsg.BrokerHeartbeatResponse {
	d := Heartbeat(c.img, c.cfg, req, Progress{Committed: c.img, HandoverSeen: handoverSeen})
	c.commit(d.Records)
	return d.Reply
}

func (c *cluster) epoch(id metadata.BrokerID) int64 {
	if b := c.img.Broker(id); b != nil {
		return int64(b.Epoch)
	}
	return -1
}

func (c *cluster) fence(id metadata.BrokerID) {
	c.commit(Fence(c.img, c.cfg, id, metadata.BrokerEpoch(c.epoch(id))))
}

// start brings up brokers 1, 2 and so on, one for each rack given.
func (c *cluster) start(racks ...string) *cluster {
	for i, rack := range racks {
		id := metadata.BrokerID(i + 1)
		req := c.registration(id)
		req.Rack = &rack
		c.register(req, false)
		c.heartbeat(c.beat(id), false)
	}
	return c
}

type newTopic = kmsg.CreateTopicsRequestTopic

func sized(name string, partitions int32, factor int16) newTopic {
	return newTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: factor}
}

func assigned(name string, partitions ...[]int32) newTopic {
	t := sized(name, -1, -1)
	for i, replicas := range partitions {
		t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: replicas})
	}
	return t
}

func (c *cluster) tryCreate(topics ...newTopic) []kmsg.CreateTopicsResponseTopic {
	d := CreateTopics(c.img, c.cfg, &kmsg.CreateTopicsRequest{Version: 7, Topics: topics}, c.newID)
	c.commit(d.Records)
	return d.Reply.Topics
}

func (c *cluster) create(topics ...newTopic) {
	c.t.Helper()
	for _, result := range c.tryCreate(topics...) {
		if err := wire.ErrorFor(result.ErrorCode, result.ErrorMessage); err != nil {
			c.t.Fatalf("creating %s: %v", result.Topic, err)
		}
	}
}

// proposal is what a partition's leader sends for isr if it knows all the latest epochs.
func (c *cluster) proposal(id metadata.PartitionID, isr []metadata.BrokerID) *kmsg.AlterPartitionRequest {
	p := c.img.Partition(id)
	change := kmsg.AlterPartitionRequestTopicPartition{Partition: id.Index, LeaderEpoch: int32(p.LeaderEpoch), PartitionEpoch: p.Epoch}
	for _, member := range isr {
		change.NewEpochISR = append(change.NewEpochISR, kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{BrokerID: int32(member), BrokerEpoch: c.epoch(member)})
	}
	return &kmsg.AlterPartitionRequest{
		Version: 3, BrokerID: int32(p.Leader), BrokerEpoch: c.epoch(p.Leader),
		Topics: []kmsg.AlterPartitionRequestTopic{{TopicID: id.Topic, Partitions: []kmsg.AlterPartitionRequestTopicPartition{change}}},
	}
}

func (c *cluster) alter(req *kmsg.AlterPartitionRequest) *kmsg.AlterPartitionResponse {
	d := AlterPartition(c.img, req)
	c.commit(d.Records)
	return d.Reply
}
