package ctl

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// move is a change of one partition's replicas, planned or under way, and its JSON.
type move struct {
	topicPartition
	From        []int32 `json:"from"`
	To          []int32 `json:"to"`
	Bytes       *int64  `json:"bytes,omitempty"`
	CopiedBytes *int64  `json:"copiedBytes,omitempty"`
}

func (m move) added() []int32 { return lacking(m.To, m.From) }

// lacking returns the IDs that others lacks.
func lacking(ids, others []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(others, id) })
}

// movePlan is the moves that a command starts or cancels, and its JSON.
type movePlan struct {
	Applied bool   `json:"applied"`
	Moves   []move `json:"moves"`

	measured bool
	down     []int32 // Brokers that are to get a replica.
}

func (a admin) listMoves(ctx context.Context) ([]move, error) {
	resp, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(ctx, a.raw)
	if err != nil {
		return nil, err
	}
	moves := []move{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			moves = append(moves, move{
				topicPartition: topicPartition{t.Topic, p.Partition},
				From:           lacking(p.Replicas, p.AddingReplicas), To: lacking(p.Replicas, p.RemovingReplicas),
			})
		}
	}
	sortMoves(moves)
	return moves, wire.ErrorFor(resp.ErrorCode, resp.ErrorMessage)
}

func sortMoves(moves []move) {
	slices.SortFunc(moves, func(a, b move) int { return a.compare(b.topicPartition) })
}

func checkRegistered(live map[int32]bool, id int32) error {
	if _, ok := live[id]; !ok {
		return fmt.Errorf("broker %d is not registered; the brokers are %s", id, idList(slices.Sorted(maps.Keys(live))))
	}
	return nil
}

// registeredBrokers says of each broker whether it is live.
func (a admin) registeredBrokers(ctx context.Context) (map[int32]bool, error) {
	req := kmsg.NewPtrDescribeClusterRequest()
	req.IncludeFencedBrokers = true
	resp, err := req.RequestWith(ctx, a.raw)
	if err != nil {
		return nil, err
	}
	live := map[int32]bool{}
	for _, b := range resp.Brokers {
		live[b.NodeID] = !b.IsFenced
	}
	return live, wire.ErrorFor(resp.ErrorCode, resp.ErrorMessage)
}

// brokerDisks is what one broker stores, and where.
type brokerDisks struct {
	free  int64
	dirs  []string
	bytes map[topicPartition]int64
}

// surveyDisks leaves out the brokers that do not answer within patience.
func (a admin) surveyDisks(ctx context.Context, live map[int32]bool, patience time.Duration) map[int32]brokerDisks {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	all := map[int32]brokerDisks{}
	for id, isLive := range live {
		if !isLive {
			continue
		}
		asking.Go(func() {
			dirs, err := a.logDirs(ctx, id)
			if err != nil {
				return
			}
			disks := brokerDisks{bytes: map[topicPartition]int64{}}
			for _, dir := range dirs {
				disks.dirs, disks.free = append(disks.dirs, dir.Path), disks.free+max(dir.UsableBytes, 0)
				for _, r := range dir.Replicas {
					if !r.Arriving {
						disks.bytes[r.topicPartition] = r.Bytes
					}
				}
			}
			mu.Lock()
			defer mu.Unlock()
			all[id] = disks
		})
	}
	asking.Wait()
	return all
}

// sizesOn lists what those of the brokers that answered hold of p.
func sizesOn(brokers []int32, p topicPartition, disks map[int32]brokerDisks) (sizes []int64) {
	for _, id := range brokers {
		if size, ok := disks[id].bytes[p]; ok {
			sizes = append(sizes, size)
		}
	}
	return sizes
}

func (m *move) measure(disks map[int32]brokerDisks) {
	if sizes := sizesOn(m.From, m.topicPartition, disks); len(sizes) > 0 {
		m.Bytes = new(slices.Max(sizes))
	}
}

func (a admin) measureMoves(ctx context.Context, moves []move, patience time.Duration) error {
	if len(moves) == 0 {
		return nil
	}
	live, err := a.registeredBrokers(ctx)
	if err != nil {
		return err
	}
	disks := a.surveyDisks(ctx, live, patience)
	for i := range moves {
		m := &moves[i]
		m.measure(disks)
		if sizes := sizesOn(m.added(), m.topicPartition, disks); len(sizes) > 0 && len(sizes) == len(m.added()) {
			m.CopiedBytes = new(slices.Min(sizes))
		}
	}
	return nil
}

// targetsOf gives each chosen partition the same replicas.
func (a admin) targetsOf(ctx context.Context, chosen selection, replicas []int32) (targets []moveTarget, err error) {
	topics, err := a.describeSelection(ctx, chosen)
	if err != nil {
		return nil, err
	}
	for _, t := range topics {
		for _, p := range t.Partitions {
			targets = append(targets, moveTarget{topicPartition: topicPartition{t.Name, p.Partition}, replicas: replicas})
		}
	}
	return targets, checkTargets(targets)
}

// placement returns where each of the targets' partitions comes from and is going. At rest the two are the same.
func (a admin) placement(ctx context.Context, targets []moveTarget) (map[topicPartition]move, error) {
	moves, err := a.listMoves(ctx)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(targets))
	for i, t := range targets {
		names[i] = t.Topic
	}
	topics, err := a.describeTopics(ctx, names...)
	if err != nil {
		return nil, err
	}
	now, byName := map[topicPartition]move{}, map[string]*topicState{}
	for _, t := range topics {
		byName[t.Name] = t
	}
	for _, t := range targets {
		topic := byName[t.Topic]
		if topic == nil {
			return nil, fmt.Errorf("the broker said nothing of topic %q", t.Topic)
		}
		if err := topic.checkPartition(t.Partition); err != nil {
			return nil, err
		}
		replicas := topic.Partitions[t.Partition].Replicas
		now[t.topicPartition] = move{From: replicas, To: replicas}
	}
	for _, m := range moves {
		now[m.topicPartition] = m
	}
	return now, nil
}

// planMoves checks every target before any is acted on, as the controller would take the sound ones alone.
func (a admin) planMoves(ctx context.Context, targets []moveTarget, mayChangeFactor, throttled bool, patience time.Duration) (*movePlan, error) {
	now, err := a.placement(ctx, targets)
	if err != nil {
		return nil, err
	}
	live, err := a.registeredBrokers(ctx)
	if err != nil {
		return nil, err
	}
	plan, disks := &movePlan{Moves: []move{}, measured: true}, a.surveyDisks(ctx, live, patience)
	for _, t := range targets {
		if err := t.checkBrokers(live, disks); err != nil {
			return nil, err
		}
		was := now[t.topicPartition]
		if n := len(t.replicas); n != len(was.From) && n != len(was.To) && !mayChangeFactor {
			return nil, fmt.Errorf("%s would go from %s to %d; pass --change-replication-factor if that is meant", t.name(), count(len(was.From), "replica"), n)
		}
		// One that is on its way there is started again only for the sake of a throttle.
		if slices.Equal(was.To, t.replicas) && (!throttled || slices.Equal(was.From, was.To)) {
			continue
		}
		m := move{topicPartition: t.topicPartition, From: was.From, To: t.replicas}
		m.measure(disks)
		plan.Moves = append(plan.Moves, m)
		plan.down = append(plan.down, slices.DeleteFunc(m.added(), func(id int32) bool { return live[id] })...)
	}
	sortMoves(plan.Moves)
	slices.Sort(plan.down)
	plan.down = slices.Compact(plan.down)
	return plan, nil
}

func (t moveTarget) checkBrokers(live map[int32]bool, disks map[int32]brokerDisks) error {
	for i, id := range t.replicas {
		if err := checkRegistered(live, id); err != nil {
			return fmt.Errorf("%s: %w", t.name(), err)
		}
		// Kafka's tool names real directories in the plan that it prints for going back.
		if len(t.logDirs) > 0 && t.logDirs[i] != "any" && !slices.Equal(disks[id].dirs, t.logDirs[i:i+1]) {
			return fmt.Errorf(`%s: broker %d chooses the log directory itself; write "any" in place of %q`, t.name(), id, t.logDirs[i])
		}
	}
	return nil
}

// planCancel lists the moves of the chosen partitions, or all if none is chosen.
func (a admin) planCancel(ctx context.Context, chosen selection) (*movePlan, error) {
	moves, err := a.listMoves(ctx)
	if err == nil && len(chosen) > 0 {
		_, err = a.describeSelection(ctx, chosen) // A misspelt name is an error.
		moves = slices.DeleteFunc(moves, func(m move) bool { return !chosen.has(m.topicPartition) })
	}
	return &movePlan{Moves: moves}, err
}

// startMoves has the controller check every move, and then, with apply, start them.
func (c *controllers) startMoves(ctx context.Context, moves []move, throttle int64, apply bool) error {
	send := func(validateOnly bool) (sent int, err error) {
		for chunk := range slices.Chunk(moves, moveapi.MaxMoves) {
			req := moveapi.Moves{Throttle: throttle, ValidateOnly: validateOnly}
			for _, m := range chunk {
				req.Targets = append(req.Targets, moveapi.Target{Topic: m.Topic, Index: m.Partition, Replicas: m.To})
			}
			if _, err := askController(ctx, c, moveapi.StartMoves, req); err != nil {
				return sent, err
			}
			sent += len(chunk)
		}
		return sent, nil
	}
	if _, err := send(true); err != nil || !apply {
		return err
	}
	if sent, err := send(false); err != nil {
		return fmt.Errorf("started %d of %s, and perhaps more; see `kctl partition moves`: %w", sent, count(len(moves), "move"), err)
	}
	return nil
}

func (a admin) cancelMoves(ctx context.Context, moves []move) error {
	var first error
	accepted := 0
	for chunk := range slices.Chunk(moves, moveapi.MaxMoves) {
		resp, err := cancelRequest(chunk).RequestWith(ctx, a.raw)
		if err == nil {
			err = wire.ErrorFor(resp.ErrorCode, resp.ErrorMessage)
		}
		if err != nil {
			return fmt.Errorf("cancelled %d of %s, and perhaps more; see `kctl partition moves`: %w", accepted, count(len(moves), "move"), err)
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if err := wire.ErrorFor(p.ErrorCode, p.ErrorMessage); err == nil {
					accepted++
				} else if first == nil {
					first = fmt.Errorf("%s: %w", topicPartition{t.Topic, p.Partition}.name(), err)
				}
			}
		}
	}
	if first != nil {
		return fmt.Errorf("cancelled %d of %s; the first refusal was for %w", accepted, count(len(moves), "move"), first)
	}
	return nil
}

func cancelRequest(moves []move) *kmsg.AlterPartitionAssignmentsRequest {
	req := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	for _, m := range moves {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != m.Topic {
			req.Topics = append(req.Topics, kmsg.AlterPartitionAssignmentsRequestTopic{Topic: m.Topic})
		}
		last := &req.Topics[len(req.Topics)-1]
		last.Partitions = append(last.Partitions, kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: m.Partition})
	}
	return req
}

// settleFactors takes the replicas that a move is adding out of the topics' replication factors.
// Only the controller knows of them, so while none answers they stay in.
func (a admin) settleFactors(ctx context.Context, topics []*topicState, patience time.Duration) {
	req, byName := kmsg.NewPtrListPartitionReassignmentsRequest(), map[string]*topicState{}
	for _, t := range topics {
		if t.ReplicationFactor > 1 {
			byName[t.Name] = t
			req.Topics = append(req.Topics, kmsg.ListPartitionReassignmentsRequestTopic{Topic: t.Name, Partitions: []int32{0}})
		}
	}
	if len(req.Topics) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	resp, err := req.RequestWith(ctx, a.raw)
	if err != nil {
		return
	}
	for _, t := range resp.Topics {
		if topic := byName[t.Topic]; topic != nil && len(t.Partitions) == 1 {
			topic.ReplicationFactor = int16(len(t.Partitions[0].Replicas) - len(t.Partitions[0].AddingReplicas))
		}
	}
}
