package config

import (
	"math"
	"time"
)

// maxThreads keeps a slip of the finger from starting millions of goroutines.
const maxThreads = 4096

// A node's identity and addresses. Parse turns these into the fields of Config.
var (
	processRoles = declare(both, "process.roles", "", listOf("broker", "controller"),
		"What the file is for. With both roles, kbroker and kcontroller each take their own listeners from it.")
	nodeID = declare(both, "node.id", "", intFrom(0),
		"The number of this node, unique in the cluster.").or(brokerID)
	brokerID = declare(both, "broker.id", "-1", intFrom(-1),
		"An older spelling of node.id.")
	brokerRack = declare(brokers, "broker.rack", "", anyText("any text"),
		"The rack or zone of this broker. A partition's replicas are spread over racks.")
	quorumVoters = declare(both, "controller.quorum.voters", "", list("ID@HOST:PORT,..."),
		"The first voters of a new quorum, and where to find them. Give this or controller.quorum.bootstrap.servers.")
	controllerListenerNames = declare(both, "controller.listener.names", "", list("NAME,..."),
		"The listeners that belong to controllers. Nodes reach the quorum through the first.")
	listeners = declare(both, "listeners", "PLAINTEXT://:9092", list("NAME://HOST:PORT,..."),
		"The addresses to listen on. An empty host means every interface.")
	advertisedListeners = declare(both, "advertised.listeners", "", list("NAME://HOST:PORT,..."),
		"The addresses that clients and other nodes are told, where they differ from listeners.")
	protocolMap = declare(both, "listener.security.protocol.map",
		"SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT", anyText("NAME:PROTOCOL,..."),
		"The security protocol of each listener name.")
	interBrokerListenerName = declare(brokers, "inter.broker.listener.name", "", anyText("a listener's name"),
		"The listener that brokers replicate through.")
	interBrokerProtocol = declare(brokers, "security.inter.broker.protocol", Plaintext, oneOf(Plaintext, SSL, SASLPlaintext, SASLSSL),
		"Names the listener that brokers replicate through when inter.broker.listener.name is not set.")
	logDirs = declare(both, "log.dirs", "", list("DIRECTORY,..."),
		"The directories that hold partitions.").or(logDir)
	logDir = declare(both, "log.dir", "/tmp/kafka-logs", list("DIRECTORY,..."),
		"An older spelling of log.dirs.")
	metadataLogDir = declare(controllers, "metadata.log.dir", "", anyText("a directory"),
		"The directory that holds a controller's metadata log; the first of log.dirs if not set.")
)

// The process and its network.
var (
	LogLevel = declare(both, "kontiki.log.level", "info", oneOf("trace", "debug", "info", "warn", "error"),
		"The least severe messages that are logged.")
	ShutdownTimeout = declare(both, "kontiki.shutdown.timeout.ms", "10000", intMillisFrom(0),
		"How long a stopping node tries to hand its leadership over before it stops regardless.")
	NumNetworkThreads = declare(both, "num.network.threads", "3", between(1, maxThreads),
		"How many processors read and write sockets, and serve small requests. Unless it is set, there is one for every two cores, up to 32.")
	NumIOThreads = declare(both, "num.io.threads", "8", between(1, maxThreads),
		"How many handlers serve the larger requests, shared out among the processors. Unless it is set, each processor has eight.")
	QueuedMaxRequests = declare(both, "queued.max.requests", "500", between(1, 1<<20),
		"How many requests may wait for a handler before sockets are no longer read.")
	QueuedMaxRequestBytes = declare(both, "queued.max.request.bytes", "-1", longFrom(-1),
		"The memory for requests that have been read and not yet served; -1 leaves the budget to the node.")
	SocketRequestMaxBytes = declare(both, "socket.request.max.bytes", "104857600", intFrom(1),
		"The size of the largest request.")
	SocketSendBufferBytes = declare(both, "socket.send.buffer.bytes", "-1", intFrom(-1),
		"The send buffer of each socket; -1 lets the kernel tune it.").inKafka("102400")
	SocketReceiveBufferBytes = declare(both, "socket.receive.buffer.bytes", "-1", intFrom(-1),
		"The receive buffer of each socket; -1 lets the kernel tune it.").inKafka("102400")
	ConnectionsMaxIdle = declare(both, "connections.max.idle.ms", "600000", millisFrom(-1),
		"How long a connection may be idle before it is closed; -1 is for ever.")
)

// The quorum and its decisions.
var (
	ControllerQuorumElectionTimeout = declare(controllers, "controller.quorum.election.timeout.ms", "1000", intMillisFrom(10),
		"How long a candidate waits for votes before it starts another election.")
	ControllerQuorumFetchTimeout = declare(controllers, "controller.quorum.fetch.timeout.ms", "2000", intMillisFrom(10),
		"How long a voter goes without word from the active controller before it stands for election.")
	MetadataLogMaxRecordBytesBetweenSnapshots = declare(controllers, "metadata.log.max.record.bytes.between.snapshots", "20971520", longFrom(1),
		"How much the metadata log grows before a snapshot is taken.")
	BrokerHeartbeatInterval = declare(brokers, "broker.heartbeat.interval.ms", "500", intMillisFrom(1),
		"How often a broker tells the active controller that it is alive.").inKafka("2000")
	BrokerSessionTimeout = declare(controllers, "broker.session.timeout.ms", "3000", intMillisFrom(1),
		"How long a broker may be silent before it is fenced and its partitions get other leaders.").inKafka("9000").decided()
	ControlledShutdownEnable = declare(brokers, "controlled.shutdown.enable", "true", boolean(),
		"Whether a stopping broker hands its partitions over first.")
	AutoLeaderRebalanceEnable = declare(controllers, "auto.leader.rebalance.enable", "true", boolean(),
		"Whether leadership returns to each partition's preferred replica by itself.").decided()
	LeaderImbalanceCheckInterval = declare(controllers, "leader.imbalance.check.interval.seconds", "1", duration(longFrom(1).syntax, time.Second),
		"How long the controller takes, at most, to give leadership back to a preferred replica that is in sync.").inKafka("300").decided()
	NumPartitions = declare(both, "num.partitions", "1", intFrom(1),
		"The partitions of a topic that is created without a count.").decided()
	DefaultReplicationFactor = declare(both, "default.replication.factor", "1", between(1, math.MaxInt16),
		"The replicas of a topic that is created without a replication factor.").decided()
	AutoCreateTopicsEnable = declare(brokers, "auto.create.topics.enable", "true", boolean(),
		"Whether a topic is created when a client first asks for it.")
	DeleteTopicEnable = declare(controllers, "delete.topic.enable", "true", boolean(),
		"Whether topics can be deleted.").decided()
)

// RackAwareReplicaSelector is the value of replica.selector.class that lets followers serve consumers (KIP-392).
const RackAwareReplicaSelector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"

// Replication and serving.
var (
	ReplicaLagTimeMax = declare(brokers, "replica.lag.time.max.ms", "30000", millisFrom(1),
		"How long a follower may stay behind before it leaves the ISR.")
	LeaderUnreachableTimeout = declare(brokers, "kontiki.leader.unreachable.timeout.ms", "5000", intMillisFrom(1),
		"How long a follower tries to reach its leader before it tells the controller, which replaces a leader that is cut off from its followers.")
	ReplicaFetchWaitMax = declare(brokers, "replica.fetch.wait.max.ms", "500", intMillisFrom(0),
		"How long a follower's fetch waits at the leader for records.")
	ReplicaFetchMinBytes = declare(brokers, "replica.fetch.min.bytes", "1", intFrom(0),
		"How many bytes a follower's fetch waits for.")
	ReplicaFetchMaxBytes = declare(brokers, "replica.fetch.max.bytes", "1048576", intFrom(0),
		"The most that a follower fetches from one partition at a time. A larger first batch still arrives.")
	ReplicaFetchResponseMaxBytes = declare(brokers, "replica.fetch.response.max.bytes", "10485760", intFrom(0),
		"The most that a follower fetches in one request. A larger first batch still arrives.")
	ReplicaFetchBackoff = declare(brokers, "replica.fetch.backoff.ms", "1000", intMillisFrom(0),
		"The longest that a follower waits before it tries a failed fetch again.")
	ReplicaSocketTimeout = declare(brokers, "replica.socket.timeout.ms", "30000", intMillisFrom(1),
		"How long a follower waits for its leader's reply.")
	NumReplicaFetchers = declare(brokers, "num.replica.fetchers", "1", between(1, maxThreads),
		"How many connections a broker uses to follow each other broker.")
	FetchMaxBytes = declare(brokers, "fetch.max.bytes", "57671680", intFrom(1024),
		"The most that one fetch returns. A larger first batch is still returned.")
	MaxIncrementalFetchSessionCacheSlots = declare(brokers, "max.incremental.fetch.session.cache.slots", "1000", intFrom(0),
		"How many incremental fetch sessions a broker keeps.")
	MaxRequestPartitionSizeLimit = declare(brokers, "max.request.partition.size.limit", "2000", intFrom(1),
		"The most partitions in one page of DescribeTopicPartitions.")
	ReplicaSelectorClass = declare(brokers, "replica.selector.class", "", oneOf(RackAwareReplicaSelector).orEmpty("to serve consumers from leaders"),
		"With the rack-aware selector, a consumer that gives its client.rack is sent to an in-sync replica in that rack.")
	MaxBatchExpandedBytes = declare(brokers, "kontiki.batch.max.expanded.bytes", "134217728", intFrom(1024),
		"The most that a compressed batch may expand to. A larger one is refused.")
)

// Storage.
var (
	NumRecoveryThreadsPerDataDir = declare(brokers, "num.recovery.threads.per.data.dir", "8", between(1, maxThreads),
		"How many logs of each directory are opened and recovered at a time.").inKafka("2")
	ProducerIDExpiration = declare(brokers, "producer.id.expiration.ms", "86400000", intMillisFrom(1),
		"How long a partition remembers a producer that has stopped writing.").live()
	LogRetentionCheckInterval = declare(brokers, "log.retention.check.interval.ms", "300000", millisFrom(1),
		"How often segments are checked against the retention limits.")
	LogFlushOffsetCheckpointInterval = declare(brokers, "log.flush.offset.checkpoint.interval.ms", "60000", intMillisFrom(1),
		"How often recovery points are written to disk.")
	ReplicaHighWatermarkCheckpointInterval = declare(brokers, "replica.high.watermark.checkpoint.interval.ms", "5000", millisFrom(1),
		"How often high watermarks are written to disk.")
)

const unlimited = "9223372036854775807"

// The defaults of topics.
var (
	MinInsyncReplicas = declare(both, "min.insync.replicas", "1", intFrom(1),
		"How many replicas must be in sync for a write with acks=all to be taken and for new records to become visible.").
		topic("min.insync.replicas")
	UncleanLeaderElectionEnable = declare(controllers, "unclean.leader.election.enable", "false", boolean(),
		"Whether a replica that may lack acknowledged records is elected when no other can be.").
		topic("unclean.leader.election.enable").decided()

	compression = declare(brokers, "compression.type", "producer", oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
		"How batches are stored: as the producer compressed them, or with this codec.").topic("compression.type")
	compressionGzipLevel = declare(brokers, "compression.gzip.level", "-1", gzipLevel(),
		"The level at which the broker compresses with gzip.").topic("compression.gzip.level")
	compressionLZ4Level = declare(brokers, "compression.lz4.level", "9", between(1, 17),
		"The level at which the broker compresses with lz4.").topic("compression.lz4.level")
	compressionZstdLevel = declare(brokers, "compression.zstd.level", "3", between(-131072, 22),
		"The level at which the broker compresses with zstd.").topic("compression.zstd.level")
	maxDecompressedMessageBytes = declare(brokers, "max.decompressed.message.bytes", "2147483639", between(1, 2147483639),
		"The size of the largest record in a compressed batch, after decompression.").topic("max.decompressed.message.bytes")
	messageMaxBytes = declare(brokers, "message.max.bytes", "1048588", intFrom(0),
		"The size of the largest batch, after compression.").topic("max.message.bytes")

	segmentBytes = declare(brokers, "log.segment.bytes", "1073741824", intFrom(1<<20),
		"The size at which a new segment is started.").topic("segment.bytes")
	rollMillis = declare(brokers, "log.roll.ms", "", millisFrom(1),
		"The age at which a new segment is started.").or(rollHours).topic("segment.ms")
	rollHours = declare(brokers, "log.roll.hours", "168", duration(intFrom(1).syntax, time.Hour),
		"The same as log.roll.ms, in hours.")
	rollJitterMillis = declare(brokers, "log.roll.jitter.ms", "", millisFrom(0),
		"The most that is taken at random off a segment's age limit, so that partitions do not roll together.").
		or(rollJitterHours).topic("segment.jitter.ms")
	rollJitterHours = declare(brokers, "log.roll.jitter.hours", "0", duration(intFrom(0).syntax, time.Hour),
		"The same as log.roll.jitter.ms, in hours.")
	indexMaxBytes = declare(brokers, "log.index.size.max.bytes", "10485760", intFrom(4),
		"The size of an index at which a new segment is started.").topic("segment.index.bytes")
	indexIntervalBytes = declare(brokers, "log.index.interval.bytes", "4096", intFrom(0),
		"How many bytes of batches lie between two entries of an index.").topic("index.interval.bytes")
	preallocate = declare(brokers, "log.preallocate", "false", boolean(),
		"Whether the disk space of a whole segment is reserved when it is started.").topic("preallocate")
	fileDeleteDelay = declare(brokers, "log.segment.delete.delay.ms", "60000", millisFrom(0),
		"How long the files of a deleted segment stay on disk.").topic("file.delete.delay.ms")

	flushMessages = declare(brokers, "log.flush.interval.messages", unlimited, longFrom(1),
		"How many records are appended between two fsyncs. With 1, every write is on disk before it is acknowledged.").
		topic("flush.messages")
	flushMillis = declare(brokers, "log.flush.interval.ms", "", millisFrom(0),
		"How long a record may stay without an fsync.").or(flushSchedulerMillis).topic("flush.ms")
	flushSchedulerMillis = declare(brokers, "log.flush.scheduler.interval.ms", unlimited, millisFrom(0),
		"Stands in for log.flush.interval.ms.")

	cleanupPolicy = declare(brokers, "log.cleanup.policy", "delete", listOf("compact", "delete").orEmpty("to keep every record"),
		"What happens to old records: delete drops whole segments past the retention limits, and compact keeps the latest record of each key.").
		topic("cleanup.policy")
	deleteRetention = declare(brokers, "log.cleaner.delete.retention.ms", "86400000", millisFrom(0),
		"How long compaction keeps a tombstone after it has first seen it.").topic("delete.retention.ms")
	minCompactionLag = declare(brokers, "log.cleaner.min.compaction.lag.ms", "0", millisFrom(0),
		"How long a record is safe from compaction.").topic("min.compaction.lag.ms")
	maxCompactionLag = declare(brokers, "log.cleaner.max.compaction.lag.ms", unlimited, millisFrom(1),
		"The age of a record at which its partition is compacted, however little of it is dirty.").topic("max.compaction.lag.ms")
	minCleanableRatio = declare(brokers, "log.cleaner.min.cleanable.ratio", "0.5",
		fraction("a number from 0 to 1", func(n float64) bool { return 0 <= n && n <= 1 }),
		"The share of a partition that must be new since its last compaction for another to start.").topic("min.cleanable.dirty.ratio")

	retentionBytes = declare(brokers, "log.retention.bytes", "-1", longFrom(-1),
		"The size of a partition beyond which its oldest segments are deleted; -1 is no limit.").topic("retention.bytes")
	retentionMillis = declare(brokers, "log.retention.ms", "", millisFrom(-1),
		"The age at which a segment is deleted; -1 is never.").or(retentionMinutes).topic("retention.ms")
	retentionMinutes = declare(brokers, "log.retention.minutes", "", duration(intFrom(-1).syntax, time.Minute),
		"The same as log.retention.ms, in minutes.").or(retentionHours)
	retentionHours = declare(brokers, "log.retention.hours", "168", duration(intFrom(-1).syntax, time.Hour),
		"The same as log.retention.ms, in hours.")

	timestampType = declare(brokers, "log.message.timestamp.type", "CreateTime", oneOf("CreateTime", logAppendTime),
		"Whether a record keeps its producer's timestamp or gets the leader's.").topic("message.timestamp.type")
	timestampBeforeMax = declare(brokers, "log.message.timestamp.before.max.ms", unlimited, millisFrom(0),
		"How far a record's timestamp may lie before the leader's clock.").topic("message.timestamp.before.max.ms")
	timestampAfterMax = declare(brokers, "log.message.timestamp.after.max.ms", "3600000", millisFrom(0),
		"How far a record's timestamp may lie after the leader's clock.").topic("message.timestamp.after.max.ms")
)

// How a node finds a quorum whose voters change (KIP-853).
var (
	quorumBootstrapServers = declare(both, "controller.quorum.bootstrap.servers", "", list("HOST:PORT,...").orEmpty("beside controller.quorum.voters"),
		"Controllers to ask for the present voters. One that answers is enough.")
	ControllerQuorumAutoJoinEnable = declare(controllers, "controller.quorum.auto.join.enable", "false", boolean(),
		"Whether a controller that starts as an observer makes itself a voter, in the place of any voter with its node.id.")
)
