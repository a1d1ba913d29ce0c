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

// How a node finds a quorum whose voters change (KIP-853).
var (
	quorumBootstrapServers = declare(both, "controller.quorum.bootstrap.servers", "", list("HOST:PORT,...").orEmpty("beside controller.quorum.voters"),
		"Controllers to ask for the present voters. One that answers is enough.")
	ControllerQuorumAutoJoinEnable = declare(controllers, "controller.quorum.auto.join.enable", "false", boolean(),
		"Whether a controller that starts as an observer makes itself a voter, in the place of any voter with its node.id.")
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
