package ctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kontiki-log/kontiki/internal/console"
)

// clientLife ends a client that works, since it remembers every group and topic that it has met.
const clientLife = 5 * time.Minute

// consoleCluster is the console's view of a cluster, through the functions that the commands use. Unlike
// a command it outlasts the nodes that it started from, so it learns the others' addresses.
type consoleCluster struct {
	conn        connection
	admins      lasting[admin]
	controllers lasting[*controllers]
	firstUnread firstUnread

	mu              sync.Mutex
	brokers, voters []string
}

// newConsoleCluster does not connect. The end of life closes every connection.
func newConsoleCluster(life context.Context, conn connection) *consoleCluster {
	c := &consoleCluster{conn: conn}
	c.admins = lasting[admin]{life: life, timeout: conn.timeout, connect: func(ctx context.Context) (admin, error) {
		client, err := c.seeds()[0].client(ctx)
		if err != nil {
			return admin{}, err
		}
		return newAdmin(client), nil
	}}
	c.controllers = lasting[*controllers]{life: life, timeout: conn.timeout, connect: func(ctx context.Context) (*controllers, error) {
		return fromAnySeed(c, func(f *controllerFlags) (*controllers, error) { return f.connect(ctx) })
	}}
	return c
}

// seeds are the brokers to start from, and then the voters if any are known.
func (c *consoleCluster) seeds() []*controllerFlags {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn := c.conn
	conn.bootstrap = slices.Compact(slices.Sorted(slices.Values(slices.Concat(conn.bootstrap, c.brokers))))
	if len(c.voters) == 0 {
		return []*controllerFlags{{connection: conn}}
	}
	return []*controllerFlags{{connection: conn}, {connection: conn, controllers: c.voters}}
}

// learn keeps a few addresses, since all are asked at once.
func (c *consoleCluster) learn(known *[]string, addresses []string) {
	const enough = 5
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(addresses) > 0 {
		*known = addresses[:min(len(addresses), enough)]
	}
}

// fromAnySeed falls back on the voters, which can still tell of a cluster whose brokers are all down. Its error is the brokers'.
func fromAnySeed[T any](c *consoleCluster, try func(*controllerFlags) (T, error)) (T, error) {
	seeds := c.seeds()
	answer, err := try(seeds[0])
	if len(seeds) > 1 && errors.Is(forConsole(err), console.ErrUnreachable) {
		if answer, err := try(seeds[1]); err == nil {
			return answer, nil
		}
	}
	return answer, err
}

// consoleError is an error of the commands, in their words, with its kind.
type consoleError struct {
	error
	kind error
}

func (e consoleError) Unwrap() []error { return []error{e.error, e.kind} }

func forConsole(err error) error {
	all, unanswered := errors.AsType[noAnswer](err)
	switch {
	case isDenial(err) || slices.ContainsFunc(all.causes, isDenial):
		return consoleError{err, console.ErrDenied}
	case unanswered:
		return consoleError{err, console.ErrUnreachable}
	}
	return err
}

type closable interface {
	comparable
	Close()
}

// lasting is a client that many calls share. It is replaced when it is old, and after a failure, in case it is bound to nodes that are gone.
type lasting[C closable] struct {
	life    context.Context
	timeout time.Duration
	connect func(context.Context) (C, error)

	mu      sync.Mutex
	current C
	// retire is nil while there is no current client.
	retire context.CancelFunc
}

func (l *lasting[C]) get(ctx context.Context) (C, error) {
	if client, ok := l.peek(); ok {
		return client, nil
	}
	client, err := l.connect(ctx) // Without the lock, so that callers do not wait in turn for a silent node.
	if err != nil {
		return client, err
	}
	inService, retire := context.WithTimeout(l.life, clientLife)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.retire != nil {
		l.retire()
	}
	l.current, l.retire = client, retire
	context.AfterFunc(inService, func() {
		l.drop(client)
		select { // Calls that have it may finish.
		case <-time.After(2 * l.timeout):
		case <-l.life.Done():
		}
		client.Close()
	})
	return client, nil
}

func (l *lasting[C]) peek() (C, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current, l.retire != nil
}

func (l *lasting[C]) drop(client C) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.retire != nil && l.current == client {
		l.retire()
		l.retire = nil
	}
}

// using gives f a client and the timeout.
func using[C closable, T any](ctx context.Context, l *lasting[C], f func(context.Context, C) (T, error)) (answer T, err error) {
	client, err := l.get(ctx)
	if err != nil {
		return answer, forConsole(err)
	}
	bounded, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	answer, err = f(bounded, client)
	if err != nil && !isDenial(err) && ctx.Err() == nil {
		l.drop(client)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer came within %v", l.timeout)
	}
	return answer, forConsole(err)
}
