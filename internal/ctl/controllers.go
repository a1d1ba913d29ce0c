package ctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// controllerFlags say how to reach the active controller, starting from any node.
type controllerFlags struct {
	connection
	controllers []string
}

func (f *controllerFlags) addFlags(cmd *cobra.Command) {
	f.addFlagsWithTimeout(cmd, 2*quorumTimeout)
}

func (f *controllerFlags) addFlagsWithTimeout(cmd *cobra.Command, timeout time.Duration) {
	f.connection.addFlags(cmd, timeout)
	cmd.Flags().StringSliceVar(&f.controllers, "bootstrap-controller", nil, "controllers to start from instead of brokers, as `HOST:PORT,...`")
	addControllerConfigFlag(cmd)
	demand(cmd, atMostOne, "bootstrap-server", "bootstrap-controller")
}

// seeds gives the nodes to start from, with their role and the flag that named them.
func (f *controllerFlags) seeds() (conn connection, role, flag string) {
	if f.controllers != nil {
		return connection{f.controllers, f.timeout}, "controller", "--bootstrap-controller"
	}
	return f.connection, "broker", "--bootstrap-server"
}

// controllers is a client of whichever controller is active. It does not depend
// on the node that named the voters.
type controllers struct {
	*peer.Quorum
	voters []wire.VoterAddress
	conn   connection
}

// connect learns the voters from the first node that answers. The caller closes the result.
func (f *controllerFlags) connect(ctx context.Context) (*controllers, error) {
	conn, role, flag := f.seeds()
	addresses, err := conn.check()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, conn.timeout/2)
	defer cancel()
	state, err := firstAnswer(toRole(ctx, role), addresses, voterStatus)
	if err != nil {
		return nil, unreachable(role, flag, err)
	}
	var voters []string
	for _, voter := range state.Voters {
		voters = append(voters, voter.Address)
	}
	if len(voters) == 0 { // A new observer knows none yet.
		voters = addresses
	}
	if f.controllers == nil {
		if err := checkAdmitted(toControllers(ctx), voters); err != nil {
			return nil, err
		}
	}
	dialer := peer.Dialer{ClientID: clientID, Security: credentialsOf(ctx).controllers}
	return &controllers{Quorum: dialer.Follow(peer.NewRoster(voters)), voters: state.Voters, conn: conn}, nil
}

// checkAdmitted fails if every controller turns kctl away, which a peer.Quorum would go on trying until the timeout.
func checkAdmitted(ctx context.Context, voters []string) error {
	ctx, cancel := context.WithTimeout(ctx, minTimeout)
	defer cancel()
	_, err := firstAnswer(ctx, voters, voterStatus)
	if all, ok := errors.AsType[noAnswer](err); ok && !slices.ContainsFunc(all.causes, func(err error) bool { return !isRebuff(err) }) {
		return fmt.Errorf("cannot connect to a controller (%w); give --controller-config the security.protocol and credentials for the controllers' listener", err)
	}
	return nil
}

// withControllers connects and runs do.
func (f *controllerFlags) withControllers(ctx context.Context, do func(*controllers) error) error {
	c, err := f.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return do(c)
}

// askController sends a request that is safe to repeat, and waits for the
// timeout at most. If no controller answered, the error is REQUEST_TIMED_OUT.
func askController[Q, A any](ctx context.Context, c *controllers, own wire.Own[Q, A], body Q) (A, error) {
	bounded, cancel := context.WithTimeout(ctx, c.conn.timeout)
	defer cancel()
	answer, err := peer.Ask(bounded, c.Quorum, own, body)
	if errors.Is(err, kerr.RequestTimedOut) && ctx.Err() == nil {
		err = fmt.Errorf("%w; check the controllers with `kctl quorum describe --status`, or raise --timeout", err)
	}
	return answer, err
}

// nodes lists every node with its lease, and the unfinished roll.
func (c *controllers) nodes(ctx context.Context) (wire.Nodes, error) {
	return askController(ctx, c, wire.DescribeNodes, struct{}{})
}

// addFlagsForControllers is addFlags for a command that calls withControllers.
func (c *connection) addFlagsForControllers(cmd *cobra.Command) {
	c.addFlags(cmd, defaultTimeout)
	addControllerConfigFlag(cmd)
}

// withControllers is for a command that needs the brokers too, and so starts from one of them.
func (c *connection) withControllers(ctx context.Context, do func(*controllers) error) error {
	return (&controllerFlags{connection: *c}).withControllers(ctx, do)
}
