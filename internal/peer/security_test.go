package peer

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
)

func TestWeakerListenerIsTriedOnlyWhereItMayBe(t *testing.T) {
	cfg, err := config.Parse(map[string]string{
		"process.roles": "broker", "node.id": "1", "log.dirs": t.TempDir(), "listeners": "PLAINTEXT://127.0.0.1:9092",
		"controller.quorum.bootstrap.servers": "c1:9095", "controller.listener.names": "QUORUM,OLD",
		"listener.security.protocol.map":     "PLAINTEXT:PLAINTEXT,QUORUM:SASL_PLAINTEXT,OLD:PLAINTEXT",
		"sasl.mechanism.controller.protocol": "PLAIN",
		"sasl.jaas.config":                   `org.apache.kafka.common.security.plain.PlainLoginModule required username="a" password="b";`,
	}, config.RoleBroker)
	if err != nil {
		t.Fatal(err)
	}
	security, err := NodeSecurity(cfg, hclog.NewNullLogger(), cfg.ControllerListeners...)
	if err != nil {
		t.Fatal(err)
	}
	// reaches reports whether a node that answers handshakes with code is accepted at address.
	reaches := func(address string, code int16) bool {
		n := newNode(func(req kmsg.Request) kmsg.Response {
			if req.Key() == int16(kmsg.SASLHandshake) {
				return &kmsg.SASLHandshakeResponse{ErrorCode: code}
			}
			return req.ResponseKind()
		})
		socket, err := Dialer{Security: security, Connect: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return pipes(n).Connect(ctx, network, "a")
		}}.Stream(t.Context(), address)
		if err == nil {
			socket.Close()
		}
		return err == nil
	}
	const withLogin = 0
	withoutLogin := kerr.IllegalSaslState.Code
	if reaches("c1:9095", withoutLogin) || reaches("c2:9095", withoutLogin) {
		t.Error("the login was left out at a port that the file names")
	}
	if !reaches("c2:9093", withoutLogin) {
		t.Error("a controller that has not moved yet is out of reach")
	}
	if !reaches("c2:9093", withLogin) {
		t.Error("the first listener is not tried again")
	}
	if reaches("c2:9093", withoutLogin) {
		t.Error("the login was left out where it had worked")
	}
}

func TestLoginHasMoreTimeThanAFrozenNodeGets(t *testing.T) {
	security, err := NewSecurity(config.Security{Protocol: config.SASLPlaintext, Login: config.Login{Mechanism: config.Plain, User: "a", Password: "b"}})
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		n := newNode(func(req kmsg.Request) kmsg.Response {
			time.Sleep(quorumPatience)
			return req.ResponseKind()
		})
		dialer := pipes(n)
		dialer.Security, dialer.Timeout = security, quorumPatience
		conn, err := dialer.Dial(t.Context(), "a")
		if err != nil {
			t.Fatalf("a slow login gives %v", err)
		}
		conn.Close()

		n.frozen.Store(true)
		began := time.Now()
		if _, err := dialer.Dial(t.Context(), "a"); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != quorumPatience {
			t.Errorf("a frozen node gives %v after %v", err, time.Since(began))
		}
	})
}
