package txn

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// maxPatternBytes bounds the work of compiling and matching a pattern.
const maxPatternBytes = 4096

type (
	description = kmsg.DescribeTransactionsResponseTransactionState
	listing     = kmsg.ListTransactionsResponseTransactionState
)

// Describe serves DescribeTransactions, and waits for what it has seen to commit. Of a
// transaction that is ending it lists the partitions that still lack their marker.
func (s *Service) Describe(names []string) *kmsg.DescribeTransactionsResponse {
	resp := &kmsg.DescribeTransactionsResponse{TransactionStates: make([]description, len(names))}
	var answers sync.WaitGroup
	answers.Add(len(names))
	for i, name := range names {
		result := &resp.TransactionStates[i]
		s.serve(name, &request{
			decide: func(_ *machine, _ *coordinator.Step, e *entry) (producer, error) {
				if !e.exists() {
					return nobody, kerr.TransactionalIDNotFound
				}
				*result = e.describe()
				return nobody, nil
			},
			answer: func(_ producer, err error) {
				if err != nil {
					*result = description{TransactionalID: name, ErrorCode: wire.Code(err)}
				}
				answers.Done()
			},
		})
	}
	answers.Wait()
	return resp
}

func (e *entry) describe() description {
	partitions := e.partitions
	if e.ending != nil {
		partitions = e.ending.remaining()
	}
	return description{
		TransactionalID: e.name, State: e.state.String(), TimeoutMillis: e.timeoutMillis, StartTimestamp: e.started,
		ProducerID: e.id, ProducerEpoch: e.epoch, Topics: byTopic[kmsg.DescribeTransactionsResponseTransactionStateTopic](partitions),
	}
}

// List serves ListTransactions, and waits for what it has seen to commit. It gives all
// of this broker's IDs that pass the filters or an error, never some of them.
func (s *Service) List(req *kmsg.ListTransactionsRequest) (*kmsg.ListTransactionsResponse, error) {
	pattern, err := compilePattern(req.TransactionalIDPattern)
	if err != nil {
		return nil, err
	}
	admits, unknownStates := newFilter(req)
	var found []listing
	var commits []chan error
	err = s.runtime.DoAll(func(m *machine, step *coordinator.Step) {
		for _, e := range m.entries {
			if admits(e, step.Now.UnixMilli()) {
				found = append(found, listing{TransactionalID: e.name, ProducerID: e.id, TransactionState: e.state.String()})
			}
		}
		commit := make(chan error, 1)
		commits = append(commits, commit)
		step.Reply(func(err error) { commit <- err })
	})
	for _, commit := range commits {
		err = cmp.Or(err, <-commit)
	}
	if errors.Is(err, kerr.NotCoordinator) {
		err = kerr.CoordinatorLoadInProgress // Clients retry this, and have no coordinator to find.
	}
	if err != nil {
		return nil, err
	}
	if pattern != nil {
		found = slices.DeleteFunc(found, func(l listing) bool { return !matchesWhole(pattern, l.TransactionalID) })
	}
	slices.SortFunc(found, func(a, b listing) int { return cmp.Compare(a.TransactionalID, b.TransactionalID) })
	return &kmsg.ListTransactionsResponse{UnknownStateFilters: unknownStates, TransactionStates: found}, nil
}

func compilePattern(text *string) (*regexp.Regexp, error) {
	if text == nil || *text == "" {
		return nil, nil
	}
	if len(*text) > maxPatternBytes {
		return nil, wire.Errorf(kerr.InvalidRegularExpression, "the pattern has %d bytes; the limit is %d", len(*text), maxPatternBytes)
	}
	pattern, err := regexp.Compile(*text)
	if err != nil {
		return nil, wire.Errorf(kerr.InvalidRegularExpression, "%v", err)
	}
	pattern.Longest()
	return pattern, nil
}

func matchesWhole(longest *regexp.Regexp, text string) bool {
	at := longest.FindStringIndex(text)
	return at != nil && at[1]-at[0] == len(text)
}

// newFilter follows Kafka, where a state's name has one spelling, and an ID that has never
// had a transaction is older than any duration.
func newFilter(req *kmsg.ListTransactionsRequest) (admits func(e *entry, now int64) bool, unknownStates []string) {
	unknown := map[string]bool{}
	for _, name := range req.StateFilters {
		unknown[name] = true
	}
	var states [kmsg.TransactionStatePrepareEpochFence + 1]bool
	for state := range states {
		name := kmsg.TransactionState(state).String()
		states[state] = len(req.StateFilters) == 0 || unknown[name]
		delete(unknown, name)
	}
	producers := slices.Sorted(slices.Values(req.ProducerIDFilters))
	return func(e *entry, now int64) bool {
		_, named := slices.BinarySearch(producers, e.id)
		return states[e.state] && (named || len(producers) == 0) && (req.DurationFilterMillis < 0 || now-e.started > req.DurationFilterMillis)
	}, slices.Sorted(maps.Keys(unknown))
}
