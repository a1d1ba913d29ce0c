package api

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
)

// startWithSASL serves Metadata to alice and bob, whose passwords are their names backwards.
func startWithSASL(t *testing.T, more map[string]string) *rig {
	settings := map[string]string{
		"process.roles": "broker", "node.id": "7", "log.dirs": t.TempDir(),
		"controller.quorum.voters": "101@127.0.0.1:9093", "controller.listener.names": "CONTROLLER",
		"listener.security.protocol.map": "CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT",
		"listeners":                      "SASL_PLAINTEXT://127.0.0.1:0", "inter.broker.listener.name": "SASL_PLAINTEXT",
		"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256", "sasl.mechanism.inter.broker.protocol": "PLAIN",
		"connection.failed.authentication.delay.ms": "0", "kontiki.login.timeout.ms": "600000",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required ` +
			`username="bob" password="bob" user_alice="ecila" user_bob="bob";`,
	}
	maps.Copy(settings, more)
	cfg, err := config.Parse(settings, config.RoleBroker)
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t}
	if r.Server, err = Listen(cfg, hclog.New(&hclog.LoggerOptions{Output: &r.logged, Mutex: &r.mu}), Options{ClusterID: clusterID}); err != nil {
		t.Fatal(err)
	}
	r.Serve(metadataRoute())
	t.Cleanup(r.Close)
	r.address = r.Addr("SASL_PLAINTEXT").String()
	return r
}

func (c *client) shakeHands(version int16, mechanism string, want *kerr.Error) {
	c.t.Helper()
	resp := c.do(&kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism}).(*kmsg.SASLHandshakeResponse)
	if got := kerr.TypedErrorForCode(resp.ErrorCode); got != want {
		c.t.Fatalf("the handshake gives %v, want %v", got, want)
	}
}

func (c *client) authenticate(message string, want *kerr.Error) *kmsg.SASLAuthenticateResponse {
	c.t.Helper()
	resp := c.do(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte(message)}).(*kmsg.SASLAuthenticateResponse)
	if got := kerr.TypedErrorForCode(resp.ErrorCode); got != want {
		c.t.Fatalf("the login gives %v, want %v", got, want)
	}
	return resp
}

const alicesLogin = "\x00alice\x00ecila"

func (c *client) logIn() (lifetimeMillis int64) {
	c.t.Helper()
	c.shakeHands(1, "PLAIN", nil)
	return c.authenticate(alicesLogin, nil).SessionLifetimeMillis
}

func (c *client) wantPrincipal(want string) {
	c.t.Helper()
	if got := *c.do(at(12, kmsg.NewPtrMetadataRequest())).(*kmsg.MetadataResponse).ClusterID; !strings.Contains(got, " "+want+" ") {
		c.t.Fatalf("the caller is %q, want %s", got, want)
	}
}

func TestLoginGivesThePrincipal(t *testing.T) {
	c := startWithSASL(t, nil).dial()
	c.do(versionsRequest(3))
	if lifetime := c.logIn(); lifetime != 0 {
		t.Errorf("the session lasts %d ms", lifetime)
	}
	c.wantPrincipal("User:alice")
	c.shakeHands(1, "PLAIN", kerr.IllegalSaslState)
	c.authenticate("\x00bob\x00bob", kerr.IllegalSaslState)
	c.wantPrincipal("User:alice")
}

func TestListenerWithoutSASLRefusesLogins(t *testing.T) {
	c := start(t, config.RoleBroker, metadataRoute()).dial()
	c.shakeHands(1, "PLAIN", kerr.IllegalSaslState)
	c.authenticate(alicesLogin, kerr.IllegalSaslState)
	c.wantPrincipal(anonymous)
}

func TestHandshakeV0IsFollowedByBareTokens(t *testing.T) {
	r := startWithSASL(t, nil)
	c := r.dial()
	c.shakeHands(0, "PLAIN", nil)
	_, _ = c.Write(framed([]byte(alicesLogin)))
	size := int32(-1)
	if err := binary.Read(c, binary.BigEndian, &size); err != nil || size != 0 {
		t.Fatalf("the answer has %d bytes, %v", size, err)
	}
	c.wantPrincipal("User:alice")

	for _, token := range []string{"\x00alice\x00guessed", ""} {
		c = r.dial()
		c.shakeHands(0, "PLAIN", nil)
		_, _ = c.Write(framed([]byte(token)))
		c.wantClosed()
	}
}

func TestFailedLoginIsCountedAndEndsTheConnection(t *testing.T) {
	r := startWithSASL(t, nil)
	c := r.dial()
	c.shakeHands(1, "PLAIN", nil)
	login, behind := &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00alice\x00guessed")}, at(12, kmsg.NewPtrMetadataRequest())
	c.send(login, behind)
	if resp := c.receive(login).(*kmsg.SASLAuthenticateResponse); resp.ErrorCode != kerr.SaslAuthenticationFailed.Code {
		t.Errorf("got %+v", resp)
	}
	c.wantClosed()
	r.wantLog("gave a wrong password")

	c = r.dial()
	c.shakeHands(1, "GSSAPI", kerr.UnsupportedSaslMechanism)
	c.wantClosed()
	if n := r.doors["SASL_PLAINTEXT"].failures.Load(); n != 2 {
		t.Errorf("%d failures were counted", n)
	}
}

func TestOnlyTheHandshakeIsServedBeforeLogin(t *testing.T) {
	r := startWithSASL(t, nil)
	head := func(c *client, size int, key kmsg.Key) {
		_, _ = c.Write(append(binary.BigEndian.AppendUint32(nil, uint32(size)), 0, byte(key), 0, 0))
	}
	for name, misstep := range map[string]func(*client){
		"another request":      func(c *client) { c.send(kmsg.NewPtrMetadataRequest()) },
		"no handshake":         func(c *client) { c.send(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(alicesLogin)}) },
		"a request in between": func(c *client) { c.shakeHands(1, "PLAIN", nil); c.send(kmsg.NewPtrMetadataRequest()) },
		"versions in between":  func(c *client) { c.shakeHands(1, "PLAIN", nil); c.send(versionsRequest(3)) },
		"two handshakes":       func(c *client) { c.shakeHands(1, "PLAIN", nil); c.shakeHands(1, "PLAIN", kerr.IllegalSaslState) },
		"a large greeting":     func(c *client) { head(c, greetingFrameBytes+1, kmsg.ApiVersions) },
		"a large password":     func(c *client) { c.shakeHands(1, "PLAIN", nil); head(c, greetingFrameBytes+1, kmsg.SASLAuthenticate) },
		"many greetings": func(c *client) {
			for range mostGreetings {
				c.do(versionsRequest(3))
			}
			c.send(versionsRequest(3))
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := r.dial()
			c.t = t
			misstep(c)
			c.wantClosed()
		})
	}
}

func TestSilentPeerIsDropped(t *testing.T) {
	startWithSASL(t, map[string]string{"kontiki.login.timeout.ms": "1"}).dial().wantClosed()
}

func TestReauthenticationKeepsThePrincipalAndTheMechanism(t *testing.T) {
	r := startWithSASL(t, map[string]string{"connections.max.reauth.ms": "3600000"})
	c := r.dial()
	for range 2 {
		if lifetime := c.logIn(); lifetime != 3600000 {
			t.Errorf("the session lasts %d ms", lifetime)
		}
		c.wantPrincipal("User:alice")
	}
	c.shakeHands(1, "PLAIN", nil)
	c.authenticate("\x00bob\x00bob", kerr.SaslAuthenticationFailed)
	c.wantClosed()

	c = r.dial()
	c.logIn()
	c.shakeHands(1, "SCRAM-SHA-256", nil)
	c.authenticate("n,,n=alice,r=nonce", kerr.SaslAuthenticationFailed)
	c.wantClosed()

	c = r.dial()
	c.logIn()
	c.shakeHands(1, "PLAIN", nil)
	c.send(kmsg.NewPtrMetadataRequest())
	c.wantClosed()
}

func TestRepeatedLoginIsAsSmallAsTheFirst(t *testing.T) {
	c := startWithSASL(t, map[string]string{"connections.max.reauth.ms": "3600000"}).dial()
	c.logIn()
	c.shakeHands(1, "PLAIN", nil)
	if resp := c.authenticate(alicesLogin+strings.Repeat("x", greetingFrameBytes), kerr.SaslAuthenticationFailed); !strings.Contains(*resp.ErrorMessage, "up to 4096 bytes") {
		t.Errorf("the refusal is %q", *resp.ErrorMessage)
	}
	c.wantClosed()
}

func TestRequestAfterExpiryEndsTheConnection(t *testing.T) {
	r := startWithSASL(t, map[string]string{"connections.max.reauth.ms": "1"})
	c := r.dial()
	c.logIn()
	for reply := make([]byte, 4096); ; {
		c.send(versionsRequest(0))
		if _, err := c.Read(reply); err != nil {
			break
		}
	}
	r.wantLog("session has expired")
}

func TestDivertedConnectionEndsBetweenRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer near.Close()
		go func() {
			_, _ = far.Write([]byte("a"))
			time.Sleep(time.Hour)
			_, _ = far.Write([]byte("b"))
			_, _ = far.Read(make([]byte, 1))
			_, _ = far.Write([]byte("c"))
		}()
		conn, request := &expiringConn{Conn: near, expires: time.Now().Add(time.Minute)}, make([]byte, 2)
		if _, err := io.ReadFull(conn, request); err != nil || !bytes.Equal(request, []byte("ab")) {
			t.Errorf("a request that was under way gives %q, %v", request, err)
		}
		_, _ = conn.Write([]byte("!"))
		if n, err := conn.Read(request); n != 0 || err == nil {
			t.Errorf("the next gives %d bytes, %v", n, err)
		}
	})
}
