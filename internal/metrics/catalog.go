package metrics

// The prefixes of Kafka's MBeans.
const (
	jmxRequests   = "kafka.network:type=RequestMetrics,name="
	jmxTopics     = "kafka.server:type=BrokerTopicMetrics,name="
	jmxReplicas   = "kafka.server:type=ReplicaManager,name="
	jmxController = "kafka.controller:type=KafkaController,name="
	jmxRaft       = "kafka.server:type=raft-metrics "
	jmxSockets    = "kafka.server:type=socket-server-metrics "
)

// The node, its requests and its disks.
var (
	NodeInfo = declare(EveryNode, Gauge, "kontiki_node_info",
		"Always 1. The labels say which node this is.", "kafka.server:type=KafkaServer,name=ClusterId", "cluster_id", "node_id", "role")
	Ready = declare(EveryNode, Gauge, "kontiki_ready",
		"1 if /readyz answers 200, else 0.", "kafka.server:type=KafkaServer,name=BrokerState")
	MetadataOffset = declare(EveryNode, Gauge, "kontiki_metadata_offset",
		"How far this node has applied the metadata log.", "kafka.server:type=broker-metadata-metrics last-applied-record-offset")
	Connections = declare(EveryNode, Gauge, "kontiki_connections",
		"Open connections that speak Kafka's protocol.", jmxSockets+"connection-count", "listener")
	Requests = declare(EveryNode, Counter, "kontiki_requests_total",
		"Requests received. The fetches of other brokers count as FetchFollower.", jmxRequests+"RequestsPerSec", "api")
	RequestErrors = declare(EveryNode, Counter, "kontiki_request_errors_total",
		"Replies that carried this error, for the whole request or any part. Those to forwarded requests count on the controller.",
		jmxRequests+"ErrorsPerSec", "api", "error")
	RequestDuration = declare(EveryNode, Histogram, "kontiki_request_duration_seconds",
		"Time from the last byte of a request to the last byte of its reply.", jmxRequests+"TotalTimeMs", "api")
	RequestPhase = declare(EveryNode, Histogram, "kontiki_request_phase_duration_seconds",
		"The same time, split into the phases queue, local, replication (Produce and OffsetCommit) or wait (the rest, as in a long poll), and send.",
		jmxRequests+"RequestQueueTimeMs, LocalTimeMs, RemoteTimeMs, ResponseQueueTimeMs + ResponseSendTimeMs", "api", "phase")
	DiskSize = declare(EveryNode, Gauge, "kontiki_disk_size_bytes",
		"Size of the file system that holds a data directory.", "", "dir")
	DiskUsable = declare(EveryNode, Gauge, "kontiki_disk_usable_bytes",
		"Space on it that is left to an ordinary user.", "", "dir")
	DiskReserve = declare(EveryNode, Gauge, "kontiki_disk_reserve_bytes",
		"The usable space below which a data directory counts as full.", "", "dir")
	DiskStall = declare(EveryNode, Gauge, "kontiki_disk_stall_seconds",
		"How long the oldest call to a disk that is still under way has taken.", "")
	DiskFull = declare(EveryNode, Gauge, "kontiki_disk_full",
		"1 while a broker's directory refuses producers, or a controller's is below its reserve, else 0.", "", "dir")
	OmittedSeries = declare(EveryNode, Gauge, "kontiki_omitted_series",
		"Series left out of this scrape, being past the limit or of unknown value. Absent if there are none.", "", "metric")
)

// Who is let in, and who is held back. No label holds a name that a client chose.
var (
	Logins = declare(EveryNode, Counter, "kontiki_logins_total",
		"Authentications that succeeded, repeated ones included.",
		jmxSockets+"successful-authentication-total + successful-reauthentication-total", "listener")
	FailedLogins = declare(EveryNode, Counter, "kontiki_failed_logins_total",
		"Authentications that failed, repeated ones included.",
		jmxSockets+"failed-authentication-total + failed-reauthentication-total", "listener")
	RefusedConnections = declare(EveryNode, Counter, "kontiki_refused_connections_total",
		"Connections closed for address_limit, address_rate, a failed tls_handshake or login_timeout, or evicted to keep within max.connections.",
		"", "listener", "reason")
	AcceptDelay = declare(EveryNode, Counter, "kontiki_accept_delay_seconds_total",
		"Time for which a listener has accepted nobody, for a limit on connections or on their rate.",
		"kafka.network:type=Acceptor,name=AcceptorBlockedPercent", "listener")
	Denials = declare(EveryNode, Counter, "kontiki_denials_total",
		"Operations that the authorizer denied.", "")
	Throttles = declare(EveryNode, Counter, "kontiki_throttles_total",
		"Times that a client was told to wait, by the quota that it had exceeded most.", "", "quota")
	ThrottleTime = declare(EveryNode, Counter, "kontiki_throttle_seconds_total",
		"Time that those clients were told to wait.", "kafka.server:type=Produce, Fetch, Request or ControllerMutation throttle-time", "quota")
	QuotaAccounts = declare(EveryNode, Gauge, "kontiki_quota_accounts",
		"Allowances being tracked: one for each kind of quota and set of clients that share it.", "")
)

// Traffic and groups.
var (
	TopicRecordsIn = declare(Brokers, Counter, "kontiki_topic_received_records_total",
		"Records that producers have appended here. A recognised retry does not count.", jmxTopics+"MessagesInPerSec", "topic")
	TopicBytesIn = declare(Brokers, Counter, "kontiki_topic_received_bytes_total",
		"Bytes of those records' batches, as stored.", jmxTopics+"BytesInPerSec", "topic")
	TopicBytesOut = declare(Brokers, Counter, "kontiki_topic_sent_bytes_total",
		"Bytes of batches sent to consumers.", jmxTopics+"BytesOutPerSec", "topic")
	TopicSize = declare(Brokers, Gauge, "kontiki_topic_size_bytes",
		"Bytes in the segments of this broker's replicas, without what is only in remote storage.", "kafka.log:type=Log,name=Size", "topic")
	ReplicationBytesIn = declare(Brokers, Counter, "kontiki_replication_received_bytes_total",
		"Bytes of batches copied from leaders.", jmxTopics+"ReplicationBytesInPerSec")
	ReplicationBytesOut = declare(Brokers, Counter, "kontiki_replication_sent_bytes_total",
		"Bytes of batches sent to followers.", jmxTopics+"ReplicationBytesOutPerSec")
	GroupLag = declare(Brokers, Gauge, "kontiki_group_lag_records",
		"High watermark less committed offset, summed over the partitions that have a commit. Only the group's coordinator serves it.",
		"", "group", "topic")
)

// The coordinator of transactions.
var (
	TransactionsEnded = declare(Brokers, Counter, "kontiki_transactions_total",
		"Transactions whose outcome was decided here: committed, aborted, timed_out, or fenced by a new producer.", "", "outcome")
	TransactionalIDs = declare(Brokers, Gauge, "kontiki_transactional_ids",
		"Transactional IDs coordinated here. Those in PrepareCommit or PrepareAbort wait for their markers.", "", "state")
	MarkerRetries = declare(Brokers, Counter, "kontiki_transaction_marker_retries_total",
		"Markers that were refused, or found no leader, and are sent again.",
		"kafka.coordinator.transaction:type=TransactionMarkerChannelManager,name=UnknownDestinationQueueSize")
)

// Replicas and the cleaner.
var (
	Replicas = declare(Brokers, Gauge, "kontiki_replicas",
		"Partitions that have a replica here.", jmxReplicas+"PartitionCount")
	Leaders = declare(Brokers, Gauge, "kontiki_leaders",
		"Partitions led here.", jmxReplicas+"LeaderCount")
	UnderReplicated = declare(Brokers, Gauge, "kontiki_under_replicated_partitions",
		"Partitions led here whose ISR is smaller than their replication factor.", jmxReplicas+"UnderReplicatedPartitions")
	AtMinISR = declare(Brokers, Gauge, "kontiki_at_min_isr_partitions",
		"Partitions led here whose ISR is exactly at its minimum.", jmxReplicas+"AtMinIsrPartitionCount")
	UnderMinISR = declare(Brokers, Gauge, "kontiki_under_min_isr_partitions",
		"Partitions led here whose ISR is below its minimum, so that writes with acks=all fail.", jmxReplicas+"UnderMinIsrPartitionCount")
	UnreachableLeaders = declare(Brokers, Gauge, "kontiki_unreachable_brokers",
		"Brokers that are not fenced, and that this one has failed to fetch from and cannot connect to.", "")
	MetadataAge = declare(Brokers, Gauge, "kontiki_metadata_age_seconds",
		"How long ago this broker last knew that its metadata was up to date.", "")
	ISRShrinks = declare(Brokers, Counter, "kontiki_isr_shrinks_total",
		"Replicas that left the ISR of a partition led here, for any reason.", jmxReplicas+"IsrShrinksPerSec")
	ISRExpands = declare(Brokers, Counter, "kontiki_isr_expands_total",
		"Replicas that joined the ISR of a partition led here.", jmxReplicas+"IsrExpandsPerSec")
	LastStableLag = declare(Brokers, Gauge, "kontiki_last_stable_lag_offsets",
		"Offsets that open transactions keep from read_committed consumers, for each partition led here that has any.",
		"kafka.cluster:type=Partition,name=LastStableOffsetLag", "topic", "partition")
	OpenTransactionAge = declare(Brokers, Gauge, "kontiki_open_transaction_age_seconds",
		"How long a transaction has been open on a partition led here, for the oldest 100 that have been for over a minute.",
		"", "topic", "partition", "producer_id")
	LateTransactionPartitions = declare(Brokers, Gauge, "kontiki_late_transaction_partitions",
		"Partitions led here with a transaction that is open five minutes past transaction.max.timeout.ms, and so hangs.",
		jmxReplicas+"PartitionsWithLateTransactionsCount")
	RecoveryLogs = declare(Brokers, Gauge, "kontiki_recovery_remaining_logs",
		"Logs that a starting broker has yet to open and recover.", "kafka.log:type=LogManager,name=remainingLogsToRecover")
	RecoverySegments = declare(Brokers, Gauge, "kontiki_recovery_remaining_segments",
		"Segments yet to be checked in the logs that are being recovered now.", "kafka.log:type=LogManager,name=remainingSegmentsToRecover")
	RecoveryBytes = declare(Brokers, Counter, "kontiki_recovery_checked_bytes_total",
		"Bytes of batches that recovery has checked since the process started.", "")
	CleanerRuns = declare(Brokers, Counter, "kontiki_cleaner_runs_total",
		"Compactions of a log that have finished.", "")
	CleanerBusy = declare(Brokers, Counter, "kontiki_cleaner_busy_seconds_total",
		"Time that the cleaner's threads have spent compacting, added as each run ends.", "kafka.log:type=LogCleaner,name=max-clean-time-secs")
	OfflineDirs = declare(Brokers, Gauge, "kontiki_offline_log_directories",
		"Log directories that have failed, or could not be used at start-up.", "kafka.log:type=LogManager,name=OfflineLogDirectoryCount")
	OfflineReplicas = declare(Brokers, Gauge, "kontiki_offline_replicas",
		"Replicas that this broker cannot serve for that reason.", jmxReplicas+"OfflineReplicaCount")
	LostOffsets = declare(Brokers, Gauge, "kontiki_lost_offsets",
		"Damaged offsets that every other replica lacks too.", "")
	RepairedBytes = declare(Brokers, Counter, "kontiki_repaired_bytes_total",
		"Bytes that other replicas have supplied in place of damaged ones.", "")
	DirMoves = declare(Brokers, Gauge, "kontiki_log_directory_moves",
		"Replicas that are moving, or waiting to move, between this broker's log directories.", "")
	Uncleanable = declare(Brokers, Gauge, "kontiki_cleaner_uncleanable_partitions",
		"Logs that the cleaner has set aside after an error.", "kafka.log:type=LogCleanerManager,name=uncleanable-partitions-count")
	DamagedLogs = declare(Brokers, Gauge, "kontiki_damaged_logs",
		"Logs with records that this broker cannot read until they are repaired.", "")
	DamagedOffsets = declare(Brokers, Gauge, "kontiki_damaged_offsets",
		"Offsets that this broker cannot read until they are repaired.", "")
	ScrubBytes = declare(Brokers, Counter, "kontiki_scrub_checked_bytes_total",
		"Bytes of segments that the background scrub has read.", "")
	ScrubPasses = declare(Brokers, Counter, "kontiki_scrub_passes_total",
		"Passes of the background scrub over every log that have finished.", "")
	ScrubLastPass = declare(Brokers, Gauge, "kontiki_scrub_last_pass_timestamp_seconds",
		"When the latest finished pass of the scrub began, in Unix time, or 0. It survives restarts.", "")
)

// Tiered storage.
var (
	TieredLocalBytes = declare(Brokers, Gauge, "kontiki_tiered_local_bytes",
		"Bytes on disk of the tiered partitions led here, uploaded or not.", "kafka.log:type=Log,name=Size", "topic")
	TieredRemoteBytes = declare(Brokers, Gauge, "kontiki_tiered_remote_bytes",
		"Bytes in the remote store of the tiered partitions led here.", jmxTopics+"RemoteLogSizeBytes", "topic")
	UploadLagBytes = declare(Brokers, Gauge, "kontiki_remote_upload_lag_bytes",
		"Bytes in the closed segments that wait to be uploaded from here.", jmxTopics+"RemoteCopyLagBytes", "topic")
	UploadLagSegments = declare(Brokers, Gauge, "kontiki_remote_upload_lag_segments",
		"Closed segments that wait to be uploaded from here.", jmxTopics+"RemoteCopyLagSegments", "topic")
	RemoteStoreFailing = declare(Brokers, Gauge, "kontiki_remote_store_failing",
		"1 if the remote store failed this broker's last check of it, else 0.", "")
	RemoteFailingPartitions = declare(Brokers, Gauge, "kontiki_remote_failing_partitions",
		"Partitions led here whose last upload or expiry failed.", "")
	RemoteUnreadablePartitions = declare(Brokers, Gauge, "kontiki_remote_unreadable_partitions",
		"Partitions led here in which a reader found a remote object missing or corrupt.", "")
	RemoteBytesUp = declare(Brokers, Counter, "kontiki_remote_uploaded_bytes_total",
		"Bytes written to the remote store.", jmxTopics+"RemoteCopyBytesPerSec")
	RemoteBytesDown = declare(Brokers, Counter, "kontiki_remote_downloaded_bytes_total",
		"Bytes read from the remote store. What the cache serves does not count.", jmxTopics+"RemoteFetchBytesPerSec")
	RemoteDeletions = declare(Brokers, Counter, "kontiki_remote_deleted_objects_total",
		"Objects removed from the remote store.", jmxTopics+"RemoteDeleteRequestsPerSec")
	RemoteErrors = declare(Brokers, Counter, "kontiki_remote_errors_total",
		"Failures to upload, read or delete in the remote store.",
		jmxTopics+"RemoteCopyErrorsPerSec, RemoteFetchErrorsPerSec, RemoteDeleteErrorsPerSec", "operation")
	RemoteCacheBytes = declare(Brokers, Gauge, "kontiki_remote_cache_bytes",
		"Memory that the cache of remote reads holds.", "")
)

// The quorum and the cluster as a whole.
var (
	ControllerActive = declare(Controllers, Gauge, "kontiki_controller_active",
		"1 on the active controller, else 0.", jmxController+"ActiveControllerCount")
	RaftLeader = declare(Controllers, Gauge, "kontiki_raft_leader_id",
		"The node that this controller takes for the leader, or -1.", jmxRaft+"current-leader")
	RaftTerm = declare(Controllers, Gauge, "kontiki_raft_term",
		"The term, which each election raises.", jmxRaft+"current-epoch")
	RaftCommit = declare(Controllers, Histogram, "kontiki_raft_commit_duration_seconds",
		"Time from a decision of this controller until a majority has stored it and it is applied.", jmxRaft+"commit-latency-avg")
	RaftLag = declare(ActiveController, Gauge, "kontiki_raft_lag_entries",
		"Entries of the metadata log that a voter or a broker lacks.", "", "peer_id", "peer_role")
	RaftVoters = declare(ActiveController, Gauge, "kontiki_raft_voters",
		"Controllers that vote.", "kafka.server:type=raft-metrics number-of-voters")
	RaftObservers = declare(ActiveController, Gauge, "kontiki_raft_observer_controllers",
		"Controllers that are registered but do not vote.", "")
	RaftSilence = declare(ActiveController, Gauge, "kontiki_raft_voter_silence_seconds",
		"Time since another voter last answered, or since this controller took over if it never has.", "", "peer_id")
	ActiveBrokers = declare(ActiveController, Gauge, "kontiki_active_brokers",
		"Registered brokers that are not fenced.", jmxController+"ActiveBrokerCount")
	FencedBrokers = declare(ActiveController, Gauge, "kontiki_fenced_brokers",
		"Registered brokers that are fenced: stopped, cut off or still starting.", jmxController+"FencedBrokerCount")
	Partitions = declare(ActiveController, Gauge, "kontiki_partitions",
		"Partitions in the cluster.", jmxController+"GlobalPartitionCount")
	OfflinePartitions = declare(ActiveController, Gauge, "kontiki_offline_partitions",
		"Partitions without a leader.", jmxController+"OfflinePartitionsCount")
	FeatureLevel = declare(ActiveController, Gauge, "kontiki_feature_level",
		"The level in force of each feature that is on.", "kafka.server:type=MetadataLoader,name=FinalizedLevel", "feature")
	StopLeases = declare(ActiveController, Gauge, "kontiki_stop_leases",
		"Nodes that count as down for a roll or for maintenance. A lease never expires.", "")
	UnconfirmedTopics = declare(ActiveController, Gauge, "kontiki_unconfirmed_topics",
		"Topics that have had no retention or compaction since a restore, until kctl metadata confirm.", "")
	MovingPartitions = declare(ActiveController, Gauge, "kontiki_moving_partitions",
		"Partitions that are being moved to other replicas.", "")
	PlanMovesRemaining = declare(ActiveController, Gauge, "kontiki_plan_remaining_moves",
		"Moves of the running drain or rebalance that have yet to end.", "")
	CordonedBrokers = declare(ActiveController, Gauge, "kontiki_cordoned_brokers",
		"Brokers that get no new replica, since all their log directories are cordoned.", "")
	DisplacedPartitions = declare(ActiveController, Gauge, "kontiki_displaced_partitions",
		"Partitions whose preferred replica is in sync but does not lead.", jmxController+"PreferredReplicaImbalanceCount")
)
