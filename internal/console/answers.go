package console

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	questionsAtOnce = 4
	// mostAnswers counts those that are awaited and those that are kept.
	mostAnswers = 64
)

var errBusy = errors.New("the console is reading too much for other pages; try again")

// answers are to the questions that pages ask of the cluster. Each is kept for half an interval,
// so that many pages cost little more than one, and no page is given the same answer twice. A denial is kept longer.
type answers struct {
	life   context.Context
	asking *semaphore.Weighted

	mu         sync.Mutex
	byQuestion map[string]*answer
}

type answer struct {
	ready   chan struct{}
	reading any
}

func newAnswers(life context.Context) *answers {
	return &answers{life: life, asking: semaphore.NewWeighted(questionsAtOnce), byQuestion: map[string]*answer{}}
}

// ask calls find unless the question has just been asked. The call outlives a page that is closed, since others may wait for it.
func ask[T any](a *answers, question string, find func(context.Context) (T, error)) reading[T] {
	found, isNew := a.claim(question)
	if found == nil {
		return reading[T]{Err: errBusy, At: time.Now()}
	}
	if !isNew {
		<-found.ready
		return found.reading.(reading[T])
	}
	r := reading[T]{Err: errBusy, At: time.Now()}
	defer func() {
		found.reading = r
		a.publish(question, found, r.Denied())
	}()
	ctx, cancel := context.WithTimeout(a.life, pageTimeout)
	defer cancel()
	if a.asking.Acquire(ctx, 1) == nil {
		defer a.asking.Release(1)
		r = readingOf(find(ctx))
	}
	return r
}

// claim returns nil if there is no room for another question.
func (a *answers) claim(question string) (found *answer, isNew bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if found = a.byQuestion[question]; found != nil || len(a.byQuestion) >= mostAnswers {
		return found, false
	}
	found = &answer{ready: make(chan struct{})}
	a.byQuestion[question] = found
	return found, true
}

func (a *answers) publish(question string, found *answer, denied bool) {
	close(found.ready)
	life := interval / 2
	if denied {
		life = DeniedRest
	}
	time.AfterFunc(life, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.byQuestion, question)
	})
}
