package bank

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// Of every abortCycle transactions, a teller is told to abort one after its debits and one after its credits.
const abortCycle = 7

// Teller is one run of a client's teller.
type Teller struct {
	name  string
	bank  *Bank
	child *rig.Child
	input io.Writer

	// Under the bank's lock:
	step           Step // The latest.
	transaction    int  // The number of the latest.
	begun, commits int
	holdAt         Step
	held           bool // It waits for the answer to step.
	doomed         bool // Its latest transaction is known to be aborted.
	replaced       bool // Another has its name.
	dismissed      bool // It is to begin no more.
}

// hire starts a teller, which fences any earlier one of that name. It does not wait for it.
func (b *Bank) hire(name string, timeout time.Duration) *Teller {
	b.t.Helper()
	b.hired++
	t := &Teller{name: fmt.Sprintf("%s (teller %d)", name, b.hired), bank: b}
	b.mu.Lock()
	if earlier := b.desks[name]; earlier != nil {
		earlier.replaced = true
	}
	b.mu.Unlock()
	b.desks[name] = t
	cmd := b.client.Teller(b.t, Desk{Bootstrap: b.cluster.Bootstrap(), Name: name, Timeout: timeout})
	var err error
	t.input, err = cmd.StdinPipe()
	b.must(err)
	t.child = b.start(t.name, cmd, t.hear)
	b.tellers = append(b.tellers, t)
	return t
}

func (t *Teller) hear(line string) error {
	word, reason, _ := strings.Cut(line, " ")
	switch t.step = Step(word); t.step {
	case committed:
		t.commits++
		t.bank.history.Transactions[t.transaction].Acknowledged = true
	case failed:
		t.bank.t.Logf("%s failed: %s", t.name, reason)
	case ready, begun, Debited, Credited, Offered, aborted:
	default:
		return errors.New("that is no step")
	}
	// One that was replaced would fence its successor if it started over.
	t.held = t.step == t.holdAt || t.step == failed && t.replaced || t.step == begun && t.dismissed
	if !t.held {
		t.answer()
	}
	return nil
}

func (t *Teller) answer() {
	answer, transactions := answerGo, &t.bank.history.Transactions
	switch turn := t.begun % abortCycle; {
	case t.step == begun:
		t.begun++
		t.transaction, t.doomed = len(*transactions), false
		*transactions = append(*transactions, Transaction{Writer: t.name})
		answer = strconv.Itoa(t.transaction)
	case t.step == Offered:
		(*transactions)[t.transaction].Allowed = !t.doomed
	case t.doomed: // It is for the cluster to stop a zombie.
	case t.step == Debited && turn == 1, t.step == Credited && turn == 4:
		answer = answerAbort
	}
	// The pipe has room for the one line that a teller waits for, and breaks only if the teller is gone.
	_, _ = fmt.Fprintln(t.input, answer)
}

// await waits for a state of the teller, which reached looks at under the lock.
func (t *Teller) await(what string, reached func() bool) {
	b := t.bank
	b.t.Helper()
	b.await(t.name+" "+what, func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		if !reached() {
			return fmt.Errorf("it has begun %d transactions and committed %d, and last said %q", t.begun, t.commits, t.step)
		}
		return nil
	})
}

func (t *Teller) update(change func()) {
	t.bank.mu.Lock()
	defer t.bank.mu.Unlock()
	change()
}

// Hold returns once the teller waits at a step, in the middle of a transaction.
func (t *Teller) Hold(at Step) {
	t.bank.t.Helper()
	t.update(func() { t.holdAt = at })
	t.await("to have "+string(at), func() bool { return t.held })
}

// Release undoes Hold.
func (t *Teller) Release() {
	t.update(func() {
		t.holdAt, t.held = "", false
		t.answer()
	})
}

// pause is Hold with SIGSTOP, so that the client's heartbeats and timers stop too.
func (t *Teller) pause(at Step) {
	t.bank.t.Helper()
	t.Hold(at)
	t.child.Signal(syscall.SIGSTOP)
}

// resumeAsZombie waits until the cluster has aborted the transaction of a paused teller, for
// its timeout or for a successor. Then it has the teller go on and try to commit, and returns
// once that is over.
func (t *Teller) resumeAsZombie() {
	b := t.bank
	b.t.Helper()
	b.AwaitStable()
	var before int
	t.update(func() { t.doomed, before = true, t.begun })
	t.Release()
	t.child.Signal(syscall.SIGCONT)
	t.await("to end its aborted transaction", func() bool { return t.begun > before || !t.inTransaction() })
}

func (t *Teller) inTransaction() bool {
	return t.step == Debited || t.step == Credited || t.step == Offered || t.step == begun && !t.held
}

// kill sends SIGKILL, and waits until the teller is gone.
func (t *Teller) kill() {
	b := t.bank
	b.t.Helper()
	t.child.End(syscall.SIGKILL)
	b.tellers = slices.DeleteFunc(b.tellers, func(other *Teller) bool { return other == t })
}

// dismiss ends the teller between two transactions.
func (t *Teller) dismiss() {
	t.bank.t.Helper()
	t.update(func() { t.dismissed = true })
	t.await("to be idle", func() bool { return !t.inTransaction() && t.step != failed && t.step != "" })
	t.kill()
}
