package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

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

func TestLoginHasItsOwnTimeAndRunningOutIsLogged(t *testing.T) {
	_, rolls := startVoters(t)
	other := rolls[0].members[1]
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		takes, loggedIn := dialTimeout-time.Millisecond, 0
		s := newStreams(Options{Owner: rolls[0], Logger: hclog.New(&hclog.LoggerOptions{Output: &log})})
		defer s.Close()
		s.Options.Dial = func(ctx context.Context, _ string) (net.Conn, error) {
			select {
			case <-time.After(takes):
				loggedIn++
				return nil, io.EOF
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		if _, _, err := s.call(t.Context(), other, greeting{}); loggedIn != 1 {
			t.Errorf("a slow login gives %v", err)
		}
		takes = time.Hour
		hurried, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, _, _ = s.call(hurried, other, greeting{}); log.Len() > 0 {
			t.Errorf("a caller's own haste is logged: %s", &log)
		}
		if _, _, err := s.call(t.Context(), other, greeting{}); !strings.Contains(log.String(), "did not end in time") {
			t.Errorf("a login that never ends gives %v, and logs %q", err, &log)
		}
	})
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
