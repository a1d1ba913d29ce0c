package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
)

const (
	clientID       = "kctl"
	defaultBroker  = "localhost:9092"
	defaultTimeout = 15 * time.Second
	minTimeout     = time.Second
	// retryPause spaces the attempts of a command that waits for the cluster.
	retryPause = 100 * time.Millisecond
)

// DescribeCluster's endpoint types (KIP-919).
const (
	brokerEndpoints     int8 = 1
	controllerEndpoints int8 = 2
)

// connection is the flags that say how to reach a cluster.
type connection struct {
	bootstrap []string
	timeout   time.Duration
}

func (c *connection) addFlags(cmd *cobra.Command, timeout time.Duration) {
	cmd.Flags().StringSliceVarP(&c.bootstrap, "bootstrap-server", "b", []string{defaultBroker}, "brokers to start from, as `HOST:PORT,...`")
	cmd.Flags().DurationVar(&c.timeout, "timeout", timeout, "wait this `DURATION` for the cluster")
	cmd.Flags().String(commandConfigFlag, "", "Kafka's client properties for TLS and SASL, in a `FILE`")
}

// patience is how long one node may stay silent: a part of the timeout, so that
// there is time left to try another.
func (c *connection) patience() time.Duration { return c.timeout / 3 }

// check validates the flags and returns the bootstrap addresses.
func (c *connection) check() ([]string, error) {
	if c.timeout < minTimeout {
		return nil, fmt.Errorf("--timeout %v: the least is %v", c.timeout, minTimeout)
	}
	if len(c.bootstrap) == 0 {
		return nil, errors.New("the list of bootstrap addresses is empty: want HOST:PORT")
	}
	addresses := make([]string, len(c.bootstrap))
	for i, text := range c.bootstrap {
		address := strings.TrimSpace(text)
		if _, rest, found := strings.Cut(address, "://"); found { // Kafka's clients take a listener's form too.
			address = rest
		}
		_, port, err := net.SplitHostPort(address)
		if err == nil {
			_, err = strconv.ParseUint(port, 10, 16)
		}
		if err != nil {
			return nil, fmt.Errorf("bootstrap address %q: want HOST:PORT, as in %s", text, defaultBroker)
		}
		addresses[i] = address
	}
	return addresses, nil
}

// client finds a broker that answers and returns a client that starts from it.
// Left to itself, franz-go would try the addresses in turn and for long.
func (c *connection) client(ctx context.Context, options ...kgo.Opt) (*kgo.Client, error) {
	addresses, err := c.check()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.patience())
	defer cancel()
	seed, err := firstAnswer(ctx, addresses, func(ctx context.Context, address string) (string, error) {
		_, err := describeCluster(ctx, address, brokerEndpoints)
		return address, err
	})
	if err != nil {
		return nil, unreachable("broker", "--bootstrap-server", err)
	}
	return kgo.NewClient(slices.Concat(credentialsOf(ctx).inUse.ClientOptions(), []kgo.Opt{
		kgo.SeedBrokers(seed),
		kgo.ClientID(clientID),
		kgo.DialTimeout(c.patience()),
		kgo.RequestTimeoutOverhead(min(max(c.patience(), time.Second), time.Minute)),
		kgo.RetryTimeout(c.timeout),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }),
		kgo.MetadataMinAge(retryPause),
		kgo.DisableClientMetrics(),
	}, options)...)
}

// admin is a client for requests about the cluster rather than for records.
type admin struct {
	*kadm.Client
	raw *kgo.Client
	// fetched counts the bytes that fetchAt has received.
	fetched *atomic.Int64
}

func newAdmin(client *kgo.Client) admin {
	return admin{kadm.NewClient(client), client, new(atomic.Int64)}
}

// withAdmin connects and runs f, which has the timeout to finish in.
func (c *connection) withAdmin(ctx context.Context, f func(context.Context, admin) error) error {
	client, err := c.client(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	a := newAdmin(client)
	// The broker gives up first, since it can tell why.
	a.SetTimeoutMillis(int32(min(c.timeout-c.patience(), time.Hour).Milliseconds()))
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	err = f(ctx, a)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the cluster did not answer within %v; check it with `kctl quorum describe --status`, or raise --timeout", c.timeout)
	}
	return err
}

// unreachable words a failure to get an answer from any address of flag, with the remedy for its likeliest cause.
func unreachable(role, flag string, cause error) error {
	all, _ := errors.AsType[noAnswer](cause)
	remedy := fmt.Sprintf("check %s, and that the %s runs", flag, role)
	switch {
	case slices.ContainsFunc(all.causes, isDenial):
		return fmt.Errorf("a %s refuses (%w)%s", role, cause, askForRights)
	case slices.ContainsFunc(all.causes, isRebuff):
		return fmt.Errorf("cannot connect to a %s (%w); check %s, and that --command-config has that listener's security.protocol and valid credentials", role, cause, flag)
	case errors.Is(errors.Join(all.causes...), kerr.MismatchedEndpointType):
		remedy = fmt.Sprintf("give %s the port of a %s's listener", flag, role)
	case role == "broker" && slices.ContainsFunc(all.causes, isSilence):
		remedy = "check " + flag + "; a broker answers only once it has joined the controllers, so see its log, or `kctl cluster health --bootstrap-controller HOST:PORT`"
	case slices.Equal(all.addresses, []string{defaultBroker}):
		remedy = "check " + flag + ", or start a local cluster with `kctl dev`; if only its broker 1 is down, pass " + flag + " localhost:9093"
	}
	return fmt.Errorf("cannot reach a %s (%w); %s", role, cause, remedy)
}

func isSilence(err error) bool { return isAnyOf(err, context.DeadlineExceeded, os.ErrDeadlineExceeded) }

const askForRights = "; ask for the right, or give --command-config the credentials of a user who has it"

// noAnswer is what went wrong at each of several addresses.
type noAnswer struct {
	addresses []string
	causes    []error
}

func (e noAnswer) Error() string {
	failures := make([]string, len(e.addresses))
	for i, address := range e.addresses {
		failures[i] = address + ": " + plainCause(e.causes[i])
	}
	return strings.Join(failures, "; ")
}

// firstAnswer asks every address at once and returns the first success, or else
// what went wrong with each.
func firstAnswer[T any](ctx context.Context, addresses []string, ask func(context.Context, string) (T, error)) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		index  int
		answer T
		err    error
	}
	outcomes := make(chan outcome, len(addresses))
	for i, address := range addresses {
		go func() {
			answer, err := ask(ctx, address)
			outcomes <- outcome{i, answer, err}
		}()
	}
	causes := make([]error, len(addresses))
	for range addresses {
		o := <-outcomes
		if o.err == nil {
			return o.answer, nil
		}
		causes[o.index] = o.err
	}
	var none T
	return none, noAnswer{addresses, causes}
}

// plainCause strips a network error of the layers that repeat its address.
func plainCause(err error) string {
	if peer.IsRefusal(err) { // A network error within it is that of a token's issuer, not the node's.
		return err.Error()
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns.Err
	}
	switch {
	case isSilence(err):
		return "no answer in time"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "it closed the connection"
	}
	return err.Error()
}

// request sends one request to one node, on a connection of its own.
func request[R kmsg.Response](ctx context.Context, address string, req kmsg.Request) (R, error) {
	var none R
	conn, err := dialerOf(ctx).Dial(ctx, address)
	if err != nil {
		return none, err
	}
	defer conn.Close()
	resp, err := conn.Do(ctx, req)
	if err != nil {
		return none, err
	}
	return resp.(R), nil
}

// only returns a reply's entry for the one thing that was asked about.
func only[T any](entries []T) (entry T, err error) {
	if len(entries) != 1 {
		return entry, fmt.Errorf("the broker gave %d answers to one question", len(entries))
	}
	return entries[0], nil
}

func describeCluster(ctx context.Context, address string, endpoints int8) (*kmsg.DescribeClusterResponse, error) {
	req := kmsg.NewPtrDescribeClusterRequest()
	req.EndpointType = endpoints
	resp, err := request[*kmsg.DescribeClusterResponse](ctx, address, req)
	switch {
	case err != nil:
		return nil, err
	case resp.ErrorCode != kerr.MismatchedEndpointType.Code:
		return resp, wire.ErrorFor(resp.ErrorCode, resp.ErrorMessage)
	case endpoints == brokerEndpoints:
		return nil, wire.Errorf(kerr.MismatchedEndpointType, "it is a controller")
	}
	return nil, wire.Errorf(kerr.MismatchedEndpointType, "it is a broker")
}

// pause waits before another attempt, and reports whether there is time for one.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(retryPause):
		return true
	}
}

// expired is true from the deadline on, which a socket may notice before ctx does.
func expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && !time.Now().Before(deadline)
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
