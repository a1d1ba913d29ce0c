package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type abortFlags struct {
	proposalFlags
	topicPartition
	startOffset int64
}

func txnAbortCommand() *cobra.Command {
	var f abortFlags
	cmd := &cobra.Command{
		Use:   "abort [TRANSACTIONAL-ID]",
		Short: "Abort a transaction that holds readers back",
		Long: `Abort a transaction. No read_committed reader will ever see its records, and its offset commits are dropped. Without
--yes, kctl shows what would be lost and changes nothing.

Name the transaction by its transactional ID, or by --topic, --partition and --start-offset, as kctl cluster health does.

One that its coordinator knows is aborted there, on all its partitions, by fencing its producer. The application gets
PRODUCER_FENCED and needs a new producer. If it commits just before it is fenced, that commit stands, and kctl fails and says so.

One that hangs is aborted by a marker on its partition (KIP-664), or on each if you give the ID. Its producer is fenced first
if it could still add to it. kctl refuses while the coordinator is ending the transaction, or cannot be asked: a marker
could then tear a commit in two.`,
		Example: `  kctl txn abort billing-1
  kctl txn abort --topic orders --partition 3 --start-offset 1200 --yes`,
		Args: operands(0, 1),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.Topic, "topic", "t", "", "a `TOPIC` on which the transaction is open")
	flags.Int32VarP(&f.Partition, "partition", "p", 0, "the `PARTITION` of that topic")
	flags.Int64Var(&f.startOffset, "start-offset", 0, "the `OFFSET` of the transaction's first record there")

	f.addFlags(cmd, "abort the transaction")
	return cmd
}

func (f *abortFlags) run(cmd *cobra.Command, args []string) error {
	if place := given(cmd, "topic", "partition", "start-offset"); len(args) == 1 && len(place) > 0 || len(args) == 0 && len(place) < 3 {
		return usageError(cmd, errors.New("name the transaction either by its transactional ID or by --topic, --partition and --start-offset"))
	}
	draft := func(ctx context.Context, a admin) (*abortPlan, error) {
		if len(args) == 1 {
			return a.planAbortOf(ctx, args[0], f.conn.patience())
		}
		return a.planAbortAt(ctx, f.topicPartition, f.startOffset, f.conn.patience())
	}
	return propose(cmd, &f.proposalFlags, draft, admin.applyAbort)
}

// abortPlan is what an abort does, and its JSON.
type abortPlan struct {
	Applied bool `json:"applied"`
	// Fenced is the ID whose producer is fenced, which aborts what its coordinator has open.
	Fenced  *transaction   `json:"fenced"`
	Hanging []*transaction `json:"hanging"`

	patience time.Duration
}

func (a admin) planAbortOf(ctx context.Context, id string, patience time.Duration) (*abortPlan, error) {
	s := a.surveyTransactions(ctx, patience)
	found, err := s.of(id)
	if err != nil {
		return nil, err
	}
	owner, hanging := found[0], found[1:]
	if !owner.isOpen() && len(hanging) == 0 {
		return nil, errors.Join(fmt.Errorf("transactional ID %q has no open transaction to abort: its state is %s", id, owner.State), s.incomplete)
	}
	return newAbortPlan(owner, owner.isOpen(), hanging, patience)
}

func (a admin) planAbortAt(ctx context.Context, at topicPartition, offset int64, patience time.Duration) (*abortPlan, error) {
	chosen := selection{at.Topic: {at.Partition}}
	if _, err := a.describeSelection(ctx, chosen); err != nil {
		return nil, err
	}
	open, err := a.findOpenWrites(ctx, chosen, patience)
	if err != nil {
		return nil, err
	}
	writes := slices.SortedFunc(maps.Keys(open), openWrite.compare)
	i := slices.IndexFunc(writes, func(w openWrite) bool { return w.firstOffset == offset })
	switch {
	case len(writes) == 0:
		return nil, fmt.Errorf("no transaction is open on %s", at.name())
	case i < 0:
		return nil, fmt.Errorf("no open transaction starts at offset %d of %s; the oldest starts at %d", offset, at.name(), writes[0].firstOffset)
	}
	w := writes[i]
	s := a.attribute(ctx, openWrites{w: open[w]}, []int64{w.producerID}, patience)
	switch {
	case len(s.stray) > 0 && s.stray[0].State == txnHanging:
		plan, err := newAbortPlan(s.stray[0].owner, false, s.stray, patience)
		if err != nil || plan.Fenced == nil || !plan.Fenced.isOpen() {
			return plan, err
		}
		return a.planAbortOf(ctx, *plan.Fenced.ID, patience) // Its running transaction goes too.
	case len(s.known) > 0 && s.known[0].claim(w):
		return a.planAbortOf(ctx, *s.known[0].ID, patience) // All of it goes, so all of it is shown.
	case s.incomplete != nil:
		return nil, fmt.Errorf("refusing to abort, since a coordinator may be committing this transaction: %w", s.incomplete)
	}
	return nil, fmt.Errorf("the transaction at offset %d of %s has just ended", offset, at.name())
}

// newAbortPlan takes the state of the producer's ID if it has one, and whether to abort what its coordinator has open.
func newAbortPlan(owner *transaction, live bool, hanging []*transaction, patience time.Duration) (*abortPlan, error) {
	plan := &abortPlan{Hanging: hanging, patience: patience}
	const finishes = "it finishes by itself once its partitions have leaders and enough replicas; see `kctl cluster health`"
	switch {
	case owner == nil:
	case owner.State == txnCommitting:
		return nil, fmt.Errorf("refusing to abort the transaction of %s: its coordinator is committing it, and readers may have seen a part; %s", owner.name(), finishes)
	case owner.isEnding():
		return nil, fmt.Errorf("the coordinator is already aborting the transaction of %s; %s", owner.name(), finishes)
	// At the same epoch, the producer could make the hanging records part of a new transaction before the marker arrives.
	case live || slices.ContainsFunc(hanging, func(t *transaction) bool { return t.ProducerEpoch >= owner.ProducerEpoch }):
		plan.Fenced = owner
	}
	return plan, nil
}

func (a admin) applyAbort(ctx context.Context, plan *abortPlan) error {
	markers := a.awaitedMarkers(ctx, plan.doomed(), plan.patience)
	if plan.Fenced != nil {
		if err := a.fence(ctx, plan.Fenced); err != nil {
			return err
		}
	}
	for _, t := range plan.Hanging {
		if err := a.abortHanging(ctx, t, plan.patience); err != nil {
			return fmt.Errorf("the transaction of %s may still hang on %s: %w", t.name(), t.partitionList(), err)
		}
	}
	for _, m := range markers {
		if err := a.confirmAbort(ctx, m); err != nil && plan.Fenced != nil {
			return fmt.Errorf("%w; the producer is fenced", err)
		} else if err != nil {
			return err
		}
	}
	plan.Applied = true
	return nil
}

// fence does what a new producer with the ID would, and returns once nothing of the old one is open.
func (a admin) fence(ctx context.Context, t *transaction) error {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = t.ID, *t.TimeoutMillis
	for ending := false; ; ending = true {
		err := ofTransactions.outwait(ctx, func() error {
			resp, err := req.RequestWith(ctx, a.raw)
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(resp.ErrorCode)
		})
		switch again := errors.Is(err, kerr.ConcurrentTransactions); {
		case err == nil:
			return nil
		case again && pause(ctx):
		case again || ending && ctx.Err() != nil:
			return fmt.Errorf("the coordinator has begun to end the transaction of %s, and finishes once its partitions have leaders and enough replicas; see `kctl cluster health`", t.name())
		default:
			return fmt.Errorf("fencing %s: %w", t.name(), err)
		}
	}
}

// abortHanging gives the marker the epochs that the partition had, so that it is refused if the producer or a coordinator has moved on.
func (a admin) abortHanging(ctx context.Context, t *transaction, patience time.Duration) error {
	p, _ := t.firstWrite()
	if still, err := a.isStillOpen(ctx, p, patience); err != nil || !still {
		return err
	}
	marker := kmsg.NewWriteTxnMarkersRequestMarker()
	marker.ProducerID, marker.ProducerEpoch, marker.CoordinatorEpoch = t.ProducerID, t.ProducerEpoch, max(t.coordinatorEpoch, 0)
	marker.Topics = []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: p.Topic, Partitions: []int32{p.Partition}}}
	resp, err := (&kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}}).RequestWith(ctx, a.raw)
	if err != nil {
		return err
	}
	written, noMarker := only(resp.Markers)
	topic, noTopic := only(written.Topics)
	partition, noPartition := only(topic.Partitions)
	return cmp.Or(noMarker, noTopic, noPartition, kerr.ErrorForCode(partition.ErrorCode))
}

// doomed is every transaction that the plan aborts, all of one producer.
func (plan *abortPlan) doomed() []*transaction {
	if plan.Fenced != nil && plan.Fenced.isOpen() {
		return append([]*transaction{plan.Fenced}, plan.Hanging...)
	}
	return plan.Hanging
}

func (plan *abortPlan) write(w io.Writer) error {
	doomed := plan.doomed()
	rows := partitionRows(doomed)
	if plan.Applied {
		outcome := fmt.Sprintf("Aborted the transaction of %s on %s.", doomed[0].name(), count(len(rows)-1, "partition"))
		if _, seen := doomed[0].firstWrite(); !seen && len(doomed) == 1 {
			outcome = fmt.Sprintf("Ended the transaction of %s. None of its records was seen, so it may have committed first.", doomed[0].name())
		}
		if plan.Fenced != nil {
			outcome += " The producer is fenced."
		}
		rows = append(rows, nil, []any{outcome})
	}
	return rows.write(w)
}

func (plan *abortPlan) invitation() string {
	text := fmt.Sprintf("discard for good what %s wrote to these partitions from FIRST-OFFSET on", plan.doomed()[0].name())
	if plan.Fenced != nil {
		text += ", and to fence that producer"
	}
	return text
}
