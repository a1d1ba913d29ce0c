package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/health"
)

func txnCommand() *cobra.Command {
	cmd := noun("txn", "List, describe and abort transactions", txnListCommand(), txnDescribeCommand(), txnAbortCommand())
	cmd.Aliases = []string{"transaction", "transactions"}
	return cmd
}

func txnListCommand() *cobra.Command {
	var (
		conn   connection
		states []string
		age    string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List transactional IDs, and transactions that hang",
		Long: `List the transactional IDs, each with the state of its latest transaction, and the transactions that hang.

kctl asks every coordinator and every partition's leader. A transaction is Hanging if it is open on a partition and no
coordinator will end it, so that read_committed readers stop there until it is aborted. It has a row for each partition.

AGE is how long a transaction has been open or, if it hangs, the time since the timestamp of its last record. If a
coordinator or a leader does not answer, kctl lists the rest and fails, and what it cannot judge is Unknown.`,
		Example: `  kctl txn list
  kctl txn list --state ongoing,hanging --older-than 1m --json`,
		Args: operands(0, 0),
	}
	cmd.Flags().StringSliceVar(&states, "state", nil, "only those in these states, as `STATE,...`: "+alternatives(txnStates))
	cmd.Flags().StringVar(&age, "older-than", "", "only the transactions that have been open for this `DURATION`, as in 90m or 7d")
	_ = cmd.RegisterFlagCompletionFunc("state", choices(txnStates...)) // The flag exists and has none yet.
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		olderThan, err := parseAge(age)
		if err != nil && cmd.Flags().Changed("older-than") {
			return fmt.Errorf("--older-than %q: %w", age, err)
		}
		if err := chooseEach("state", states, txnStates); err != nil {
			return err
		}
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			s := a.surveyTransactions(ctx, conn.patience())
			listed := []*transaction{}
			for _, t := range slices.Concat(s.known, s.stray) {
				oldEnough := !cmd.Flags().Changed("older-than") || t.AgeMillis != nil && *t.AgeMillis >= olderThan.Milliseconds()
				if oldEnough && (len(states) == 0 || slices.Contains(states, t.State)) {
					listed = append(listed, t)
				}
			}
			if asJSON {
				return errors.Join(s.incomplete, writeJSON(cmd.OutOrStdout(), listed))
			}
			rows := table{{"TRANSACTIONAL-ID", "STATE", "AGE", "PRODUCER", "EPOCH", "COORDINATOR", "PARTITIONS"}}
			for _, t := range listed {
				rows = append(rows, []any{orAbsent(t.ID), t.State, formatMillis(t.AgeMillis), t.ProducerID, t.ProducerEpoch, orAbsent(t.Coordinator), t.partitionList()})
			}
			defer remarkOnHanging(cmd, listed)
			return errors.Join(s.incomplete, rows.write(cmd.OutOrStdout()))
		})
	}
	return cmd
}

func remarkOnHanging(cmd *cobra.Command, transactions []*transaction) {
	for _, t := range transactions {
		if t.State == txnHanging {
			p := t.Partitions[0]
			cmd.PrintErrf("Readers of %s stop at offset %d until `%s`.\n", p.name(), *p.FirstOffset, health.AbortCommand(p.Topic, p.Partition, *p.FirstOffset))
		}
	}
}

func txnDescribeCommand() *cobra.Command {
	var (
		conn   connection
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "describe TRANSACTIONAL-ID",
		Short: "Show a transactional ID's producer, state and partitions",
		Long: `Show a transactional ID's producer, the state of its latest transaction, and the partitions on which it is open or hangs.

FIRST-OFFSET is where the transaction begins on a partition, and so where read_committed readers stop. It is "-" if nothing
was written there, or the transaction has ended there. The JSON is a list, as that of kctl txn list is.`,
		Example: `  kctl txn describe billing-1`,
		Args:    operands(1, 1),
	}
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			s := a.surveyTransactions(ctx, conn.patience())
			found, err := s.of(args[0])
			switch {
			case err != nil:
				return err
			case asJSON:
				return errors.Join(s.incomplete, writeJSON(cmd.OutOrStdout(), found))
			}
			defer remarkOnHanging(cmd, found)
			return errors.Join(s.incomplete, writeTransaction(cmd.OutOrStdout(), found))
		})
	}
	return cmd
}

// writeTransaction takes an ID's state, followed by what hangs.
func writeTransaction(w io.Writer, found []*transaction) error {
	t := found[0]
	err := table{
		{"Transactional ID:", *t.ID},
		{"State:", t.State},
		{"Age:", formatMillis(t.AgeMillis)},
		{"Timeout:", formatMillis(t.TimeoutMillis)},
		{"Producer:", fmt.Sprintf("%d, at epoch %d", t.ProducerID, t.ProducerEpoch)},
		{"Coordinator:", fmt.Sprint("broker ", orAbsent(t.Coordinator))},
	}.write(w)
	if rows := partitionRows(found); len(rows) > 1 {
		err = cmp.Or(err, append(table{nil}, rows...).write(w))
	}
	return err
}

func partitionRows(transactions []*transaction) table {
	rows := table{{"TOPIC", "PARTITION", "FIRST-OFFSET", "STATE"}}
	for _, t := range transactions {
		for _, p := range t.Partitions {
			rows = append(rows, []any{p.Topic, p.Partition, orAbsent(p.FirstOffset), t.State})
		}
	}
	return rows
}

// name is for a sentence.
func (t *transaction) name() string {
	if t.ID == nil {
		return fmt.Sprintf("producer %d", t.ProducerID)
	}
	return fmt.Sprintf("%q (producer %d)", *t.ID, t.ProducerID)
}
