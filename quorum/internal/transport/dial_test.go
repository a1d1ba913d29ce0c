package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

func beat(from *Transport, to raft.ServerID) error {
	req := &raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{Addr: []byte("1")}, Term: 1}
	return from.NetworkTransport.AppendEntries(to, "", req, &raft.AppendEntriesResponse{})
}

func TestEveryConnectionComesFromDial(t *testing.T) {
	transports, rolls := startVoters(t)
	caller, other, dialled := transports[0], rolls[0].members[1], 0
	caller.streams.Options.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		dialled++
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	_, err := caller.Survey(t.Context(), other)
	if err = errors.Join(err, beat(caller, other.Name)); err != nil || caller.Knock(t.Context(), other.Address) == nil || dialled != 3 {
		t.Errorf("%d of 3 connections were dialled: %v", dialled, err)
	}
}

func TestFailedLoginIsLoggedOnceAndARefusedPortStillShows(t *testing.T) {
	transports, rolls := startVoters(t)
	var log bytes.Buffer
	caller, other := transports[0], rolls[0].members[1]
	failure := fmt.Errorf("connect: %w", &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED})
	caller.streams.Logger = hclog.New(&hclog.LoggerOptions{Output: &log})
	caller.streams.Options.Dial = func(context.Context, string) (net.Conn, error) { return nil, failure }
	if _, err := caller.Survey(t.Context(), other); !errors.Is(err, syscall.ECONNREFUSED) || log.Len() > 0 {
		t.Errorf("got %v, and logged %q", err, &log)
	}
	failure = errors.New("wrong password")
	for range 3 {
		caller.Knock(t.Context(), other.Address)
	}
	if strings.Count(log.String(), "wrong password") != 1 {
		t.Errorf("logged %q", &log)
	}
}

func TestTimeoutNowGetsPastAConnectionThatThePeerHasClosed(t *testing.T) {
	transports, _ := startVoters(t)
	caller := transports[0]
	var pooled *net.TCPConn
	caller.streams.Options.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		pooled, _ = conn.(*net.TCPConn)
		return &unheard{Conn: conn}, err
	}
	if err := beat(caller, "2"); err != nil {
		t.Fatal(err)
	}
	if err := pooled.CloseWrite(); err != nil {
		t.Fatal(err)
	}
	go func() {
		rpc := <-transports[1].Consumer()
		rpc.Respond(&raft.TimeoutNowResponse{}, nil)
	}()
	if err := caller.TimeoutNow("2", "", &raft.TimeoutNowRequest{}, &raft.TimeoutNowResponse{}); err != nil {
		t.Error(err)
	}
}

// unheard is a connection whose writes seem to succeed, as the first to a closed peer does.
type unheard struct{ net.Conn }

func (u *unheard) Write(b []byte) (int, error) {
	_, _ = u.Conn.Write(b)
	return len(b), nil
}
