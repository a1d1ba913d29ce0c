package config

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Committed offsets.
var (
	OffsetsTopicNumPartitions = declare(brokers, "offsets.topic.num.partitions", "50", intFrom(1),
		"The partitions that __consumer_offsets is created with.")
	OffsetsTopicReplicationFactor = declare(brokers, "offsets.topic.replication.factor", "3",
		kind[int]{wholeNumber(kmsg.ConfigTypeShort, 1, math.MaxInt16), intFrom(1).value},
		"The replicas that __consumer_offsets is created with. Groups do not work until that many brokers are up.")
	OffsetsTopicSegmentBytes = declare(brokers, "offsets.topic.segment.bytes", "104857600", intFrom(1<<20),
		"The segment.bytes that __consumer_offsets is created with.")
	OffsetsCommitTimeout = declare(brokers, "offsets.commit.timeout.ms", "5000", intMillisFrom(1),
		"How long a group's coordinator waits for a write to be replicated.")
	OffsetsRetention = declare(brokers, "offsets.retention.minutes", "10080", duration(intFrom(1).syntax, time.Minute),
		"How long committed offsets are kept after their group has emptied or has left their topic.")
	OffsetsRetentionCheckInterval = declare(brokers, "offsets.retention.check.interval.ms", "600000", millisFrom(1),
		"How often committed offsets are checked for expiry.")
	OffsetMetadataMaxBytes = declare(brokers, "offset.metadata.max.bytes", "4096", intFrom(0),
		"The size of the largest metadata that is committed with an offset.")
)

// Groups of the classic protocol.
var (
	GroupInitialRebalanceDelay = declare(brokers, "group.initial.rebalance.delay.ms", "3000", intMillisFrom(0),
		"How long an empty classic group waits for more members before its first rebalance.")
	GroupMinSessionTimeout = declare(brokers, "group.min.session.timeout.ms", "6000", intMillisFrom(0),
		"The shortest session that a member of a classic group may ask for.")
	GroupMaxSessionTimeout = declare(brokers, "group.max.session.timeout.ms", "1800000", intMillisFrom(0),
		"The longest session that a member of a classic group may ask for.")
	GroupMaxSize = declare(brokers, "group.max.size", "2147483647", intFrom(1),
		"The most members of a classic group.")
)

const assignorPackage = "org.apache.kafka.coordinator.group.assignor."

// Groups of the consumer protocol (KIP-848).
var (
	GroupCoordinatorRebalanceProtocols = declare(brokers, "group.coordinator.rebalance.protocols", "classic,consumer",
		listOf("classic", "consumer", "share", "streams"),
		"The protocols that groups may use. It must include classic; share and streams have no effect.").inKafka("classic,consumer,streams")
	GroupConsumerMaxSize = declare(brokers, "group.consumer.max.size", "2147483647", intFrom(1),
		"The most members of a group of the consumer protocol.")
	GroupConsumerAssignors = declare(brokers, "group.consumer.assignors", "uniform,range",
		listOf("uniform", "range").alias(map[string]string{assignorPackage + "UniformAssignor": "uniform", assignorPackage + "RangeAssignor": "range"}),
		"The assignors that members may ask for, by name or by Kafka's class name. The first is the default.")
	GroupConsumerMigrationPolicy = declare(brokers, "group.consumer.migration.policy", "bidirectional",
		oneOf("bidirectional", "upgrade", "downgrade", "disabled"),
		"Which way a group that has members may change protocol: upgrade is from classic to consumer.")

	consumerSessionTimeout = declare(brokers, "group.consumer.session.timeout.ms", "45000", intMillisFrom(1),
		"How long a member may be silent before it is removed from its group.").group("consumer.session.timeout.ms")
	consumerMinSessionTimeout = declare(brokers, "group.consumer.min.session.timeout.ms", "45000", intMillisFrom(1),
		"The least consumer.session.timeout.ms of a group.")
	consumerMaxSessionTimeout = declare(brokers, "group.consumer.max.session.timeout.ms", "60000", intMillisFrom(1),
		"The greatest consumer.session.timeout.ms of a group.")

	consumerHeartbeatInterval = declare(brokers, "group.consumer.heartbeat.interval.ms", "5000", intMillisFrom(1),
		"How often members are told to send a heartbeat.").group("consumer.heartbeat.interval.ms")
	consumerMinHeartbeatInterval = declare(brokers, "group.consumer.min.heartbeat.interval.ms", "5000", intMillisFrom(1),
		"The least consumer.heartbeat.interval.ms of a group.")
	consumerMaxHeartbeatInterval = declare(brokers, "group.consumer.max.heartbeat.interval.ms", "15000", intMillisFrom(1),
		"The greatest consumer.heartbeat.interval.ms of a group.")

	consumerAssignmentInterval = declare(brokers, "group.consumer.assignment.interval.ms", "1000", intMillisFrom(0),
		"The least time between two computations of a group's assignment.").group("consumer.assignment.interval.ms").live()
	consumerMinAssignmentInterval = declare(brokers, "group.consumer.min.assignment.interval.ms", "0", intMillisFrom(0),
		"The least consumer.assignment.interval.ms of a group.")
	consumerMaxAssignmentInterval = declare(brokers, "group.consumer.max.assignment.interval.ms", "15000", intMillisFrom(0),
		"The greatest consumer.assignment.interval.ms of a group.")
)
