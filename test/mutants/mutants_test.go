package mutants

// A mutant is one edit that breaks a rule.
type mutant struct {
	rule     int
	what     string
	file     string
	old, new string
	// tested is the package whose tests of the rule must fail.
	tested string
	// simulated says that the simulation must fail too, though it knows nothing of the rule.
	simulated bool
}

const (
	isr       = "replica/internal/isr"
	decide    = "quorum/internal/decide"
	producers = "logstore/internal/producers"
)

var mutants = []mutant{
	{
		1, "a follower cuts back to its high watermark", "replica/role.go",
		"p.fetcher = p.m.fetcherFor(", "_ = p.log.Truncate(p.log.HighWatermark())\np.fetcher = p.m.fetcherFor(", "replica", true,
	},
	{
		2, "a diverging fetch counts as a copy", "replica/fetch_look.go",
		"if arrived && !v.diverged {", "if arrived {", "replica", true,
	},
	{3, "a leader does not note where its epoch starts", "replica/role.go", "p.log.BeginEpoch(p.epoch)", "", "replica", true},
	{4, "an old epoch is not fenced", "replica/role.go", "epoch != metadata.NoLeaderEpoch && epoch < p.epoch", "false", "replica", false},
	{5, "a follower joins below the epoch's start", isr + "/follower.go", " && f.end >= l.epochStart", "", isr, true},
	{6, "the high watermark ignores a proposed member", isr + "/leader.go", "f.inSync || f.proposed ||", "f.inSync ||", isr, true},
	{7, "a proposal for an old partition epoch is accepted", decide + "/alter_partition.go", "case proposal.PartitionEpoch < p.Epoch:", "case false:", decide, false},
	{8, "the high watermark moves below the minimum ISR", isr + "/leader.go", "if l.UnderMinISR() {\n\t\treturn false\n\t}\n\treached :=", "reached :=", "replica", true},
	{9, "a broker that crashed stays eligible", decide + "/registration.go", "case stopped != old.Epoch || ", "case ", decide, true},
	{9, "the clean marker outlives a start", "logstore/load.go", "errors.Join(d.disk.Remove(path), d.handle.Sync())", "d.handle.Sync()", "logstore", false},
	{10, "the first log to be reported is elected", decide + "/recovery.go", "if len(logsOf(logs, eligible)) < len(eligible) || !everyone && !waitOver {", "if len(logsOf(logs, eligible)) == 0 {", decide, true},
	{11, "a new leader shows its low high watermark", "replica/offsets.go", "p.log.HighWatermark(), p.leader.Settled()", "p.log.HighWatermark(), true", "replica", true},
	{12, "a deposed leader acknowledges its waiting writes", "replica/role.go", "w.finish(write, p.notLeader())", "w.finish(write, nil)", "replica", true},
	{14, "a follower joins before it has deleted", isr + "/follower.go", " && f.start >= l.start", "", "replica", false},
	{15, "a move ends before its new replicas are in sync", decide + "/move.go", "len(without(needed, c.ISR...)) == 0 && ", "needed != nil && ", decide, false},
	{18, "a flush does not sync its segments", "logstore/flush.go", "syncFiles(f.files); err != nil", "syncFiles(f.files[:0]); err != nil", "logstore", true},
	{19, "a checkpoint is renamed before it is synced", "internal/vfs/files.go", "path+TempSuffix, data, true)", "path+TempSuffix, data, false)", "internal/vfs/faultfs", false},
	{22, "a follower does not check checksums", "logstore/append_replicated.go", "err = b.CheckCRC()", "", "logstore", false},
	{22, "a follower believes any epoch", "replica/replicate_vet.go", " || b.LeaderEpoch() != e.epochAt(b.LastOffset())", "", "replica", false},
	{24, "a producer expires in its transaction", producers + "/producers.go", "p.seenMillis < beforeMillis && p.first == none", "p.seenMillis < beforeMillis", "logstore", false},
	{25, "compaction passes the last stable offset", "logstore/clean_plan.go", "l.lastStable(l.highWatermark.Load())", "l.highWatermark.Load()", "logstore", false},
	{28, "a compacted segment is not synced", "logstore/clean_copy.go", "if err := o.file.Sync(); err != nil {", "if err := error(nil); err != nil {", "logstore", false},
	{29, "a record without a time dates from 1970", "logstore/timestamps.go", "newest < 0 || l.hasHoles(s)", "l.hasHoles(s)", "logstore", false},
	{30, "a retry does not wait for the original", "replica/produce.go", "if !appended.Duplicate {", "if appended.Duplicate {\nappended.Next = 0\n} else {", "replica", true},
	{31, "a gap in the sequence is accepted", producers + "/producers.go", "if b.BaseSequence() != expected {", "if b.BaseSequence() < expected {", "logstore", true},
	{33, "a write may follow its transaction's marker", "replica/transaction_guard.go", "o == nil || o.closed || ", "o == nil || ", "replica", false},
	{34, "a repeated marker ends the next transaction", producers + "/transactions.go", "case version >= bumpingVersion && m.ProducerEpoch == p.epoch &&", "case false &&", "logstore", false},
	{35, "a deposed coordinator's marker is accepted", producers + "/transactions.go", "case m.CoordinatorEpoch < p.coordinatorEpoch:", "case false:", "logstore", false},
	{36, "a marker counts before it is replicated", producers + "/transactions.go", "if s.marker >= highWatermark {", "if s.marker == noMarker {", "logstore", true},
	{37, "require_stable ignores pending offsets", "internal/group/fetch.go", "case unstable.has(topic, index):\n\t\t\t\tresult", "case false:\nresult", "internal/group", true},
	{38, "a coordinator replies before its records commit", "internal/coordinator/outbox.go", "case reply.After <= committed:", "case true:", "internal/coordinator", true},
	{39, "a coordinator replays only to the high watermark", "internal/coordinator/load.go", "next < progress.End;", "next < progress.Committed;", "internal/coordinator", true},
	{40, "memory survives a failed append", "internal/coordinator/shard.go", "s.fail(&step, err)", "s.outbox.add(&step, int64(progress.Committed))", "internal/coordinator", false},
	{41, "an old generation may commit", "internal/group/internal/classic/group.go", "err == nil && generation != g.generation", "false", "internal/group", true},
	{42, "a segment is uploaded with a transaction open", "logstore/tiered.go", "l.lastStable(l.highWatermark.Load())", "l.highWatermark.Load()", "internal/tier", false},
	{43, "retention does not wait for the copy", "logstore/retention.go", "if end > max(min(keepFrom, l.keepFrom), l.start.Load()) {", "if keepFrom < 0 {", "logstore", false},
	{43, "a commit that failed is taken not to have happened", "internal/tier/commit.go", "	if c == nil {", "	if p.unsettled = nil; c == nil {", "internal/tier", false},
	{44, "a deposed leader collects its successor's objects", "internal/tier/collect.go", " || s.epoch > p.epoch", "", "internal/tier", false},
	{44, "a deposed leader commits", decide + "/remote.go", "case p.Leader != leader || p.LeaderEpoch != c.LeaderEpoch:", "case false:", decide, false},
	{46, "only the last batch is recognised as a retry", producers + "/producers.go", "range p.batches[:p.count] {\n\t\t\tif s.LastSequence", "range p.batches[max(p.count, 1)-1 : p.count] {\nif s.LastSequence", "logstore", true},
}
