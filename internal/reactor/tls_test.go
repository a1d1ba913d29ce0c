package reactor

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// identity is its own authority, and serves both sides.
var identity = sync.OnceValues(func() (tls.Certificate, *x509.CertPool) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		panic(err)
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "node"}, DNSNames: []string{"node"}, NotAfter: time.Now().Add(24 * time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		panic(err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		panic(err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(leaf)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, roots
})

func serverTLS() *tls.Config {
	certificate, roots := identity()
	return &tls.Config{Certificates: []tls.Certificate{certificate}, ClientCAs: roots}
}

func clientTLS() *tls.Config {
	certificate, roots := identity()
	return &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: roots, ServerName: "node", DynamicRecordSizingDisabled: true}
}

func startTLS(t testing.TB, o Options, config *tls.Config) *rig {
	o.Listeners = append(o.Listeners, Listener{Name: "TEST", TLS: config})
	return start(t, o)
}

// TestOverTLS holds TLS connections to what plaintext ones promise.
func TestOverTLS(t *testing.T) {
	for _, test := range []func(*testing.T){
		TestFramesSurviveAnySplittingOfTheStream,
		TestNextRequestWaitsForProceedAndRepliesKeepTheirOrder,
		TestPipeliningStopsAtItsCaps,
		TestManyConnectionsWithRacingCompleters,
		TestHangupComesAfterEarlierRepliesAndStopsLaterRequests,
		TestRequestsSentBeforeClosingTakeEffect,
		TestRequestsReceivedBeforeAResetTakeEffect,
		TestHalfClosedPeerIsAnswered,
		TestStalledHandlersDoNotHoldTheProcessor,
		TestRequestsBeforeABadFrameAreAnswered,
		TestCloseSendsGivenRepliesAndCancelsTheRest,
		TestCloseResetsOnlyYoungConnections,
		TestRepliesInterleaveBytesAndRanges,
		TestR22ShortFileClosesTheConnection,
		TestSlowReaderDelaysOnlyItself,
		TestColdDiskHoldsNeitherCompleterNorProcessor,
		TestReadingStopsAtTheBudgetButNotForOtherTraffic,
		TestStalledFramesCannotStarveSmallOnes,
		TestGuestRunsOnTheProcessorUntilItLeavesOrItsReplyIsLong,
		TestGuestsMissNoReplyOfAnySize,
		TestWaitingGuestHearsOfEveryEnd,
		TestStrangersFramesAreScreenedInLockstep,
		TestDismissRepliesAndThenCloses,
		TestDivertWaitsForTheLoginAndItsReply,
		TestStrangerIsNeverDiverted,
		TestDivertNeedsConsent,
		TestThrottleHoldsBackRequestsButNotReplies,
		TestThrottleKeepsNoMemoryFromOthers,
		TestPeerThatNeverReadsHoldsNoBudget,
		TestTrickleIsLeftInTheKernelUntilItsFrameIsWhole,
	} {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(name[strings.LastIndex(name, ".Test")+len(".Test"):], test)
	}
}

// valve holds back what TLS writes while it is shut, for the test to send as it likes.
type valve struct {
	net.Conn
	shut bool
	held []byte
	// shutOnRead makes it hold back all but the ClientHello.
	shutOnRead bool
}

func (v *valve) Read(b []byte) (int, error) {
	if v.shutOnRead && !v.shut {
		v.shut = true
	}
	return v.Conn.Read(b)
}

func (v *valve) Write(b []byte) (int, error) {
	if !v.shut {
		return v.Conn.Write(b)
	}
	v.held = append(v.held, b...)
	return len(b), nil
}

// release sends the first n bytes that are held, or all if there are fewer.
func (v *valve) release(t testing.TB, n int) {
	t.Helper()
	n = min(n, len(v.held))
	if _, err := v.Conn.Write(v.held[:n]); err != nil {
		t.Error(err)
	}
	v.held = v.held[n:]
}

const everything = 1 << 30

// dialValve returns a client whose side of the handshake is done, but for the sending of its last flight.
func (r *rig) dialValve(config *tls.Config) (client, *valve) {
	r.t.Helper()
	c := r.dialPlain("TEST")
	v := &valve{Conn: c.TCPConn, shutOnRead: true}
	session := tls.Client(v, config)
	if err := session.Handshake(); err != nil {
		r.t.Fatal(err)
	}
	c.stream = session
	return c, v
}

// clientHello is the first record that a client sends.
func clientHello() []byte {
	near, far := net.Pipe()
	far.Close()
	v := &valve{Conn: near, shut: true}
	_ = tls.Client(v, clientTLS()).Handshake() // Nobody answers.
	return v.held
}

func TestRecordsSurviveAnySplittingOfTheStream(t *testing.T) {
	r := startTLS(t, Options{Processors: 1}, serverTLS())
	bystander := r.dial()
	sizes := rapid.OneOf(rapid.IntRange(1, 30), rapid.IntRange(inputBytes-12, inputBytes+12),
		rapid.IntRange(recordPlainBytes-30, recordPlainBytes+30), rapid.IntRange(1, 2*mostRawBytes))
	c, v := r.dialValve(clientTLS())
	rapid.Check(t, func(rt *rapid.T) {
		deadline := time.Now().Add(patience) // For each case, not for all together.
		_, _ = c.SetDeadline(deadline), bystander.SetDeadline(deadline)
		var bodies []string
		for _, size := range rapid.SliceOfN(sizes, 1, 6).Draw(rt, "frames") {
			bodies = append(bodies, sized(echo, size))
		}
		stream := framed(bodies...)
		for _, n := range append(rapid.SliceOfN(sizes, 0, 6).Draw(rt, "records"), everything) {
			n = min(n, len(stream))
			c.write(stream[:n])
			stream = stream[n:]
		}
		cuts := append(rapid.SliceOfN(sizes, 0, 6).Draw(rt, "segments"), everything)
		var writer sync.WaitGroup
		writer.Go(func() {
			for _, n := range cuts {
				v.release(t, n)
				if err := exchange(bystander, "echo", "echo"); err != nil { // The processor has met the cut.
					t.Error(err)
				}
			}
		})
		c.want(bodies...)
		writer.Wait()
	})
}

func TestEachVersionAndKindOfCipherCarriesLargeFrames(t *testing.T) {
	for _, suite := range []uint16{
		tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305, tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA,
	} {
		config := serverTLS()
		config.MaxVersion, config.CipherSuites = tls.VersionTLS12, []uint16{suite}
		r := startTLS(t, Options{}, config)
		c, large := r.dial(), sized(echo, 3*sealBytes+1)
		c.send("park", large)
		req := await(t, r.parked)
		if got := req.Conn().TLS().CipherSuite; got != suite {
			t.Errorf("the suite is %s", tls.CipherSuiteName(got))
		}
		req.NoReply()
		c.want(large)
	}
}

func TestRequestsBehindTheHandshakeTakeEffectThoughThePeerHasLeft(t *testing.T) {
	config := serverTLS()
	config.ClientAuth = tls.RequireAndVerifyClientCert
	r := startTLS(t, Options{}, config)
	c, v := r.dialValve(clientTLS())
	c.send("p1", "p2")
	_ = c.stream.(*tls.Conn).CloseWrite()
	_ = c.SetDeadline(time.Now().Add(patience))
	v.release(t, everything)
	c.Close()
	for _, want := range []string{"p1", "p2"} {
		req := await(t, r.parked)
		if got := req.Conn().TLS().PeerCertificates[0].Subject.CommonName; string(req.Frame()) != want || got != "node" {
			t.Errorf("got %q from %q", req.Frame(), got)
		}
		req.NoReply()
	}
	until(t, func() bool { return r.Connections("TEST") == 0 })
}

func TestFailedHandshakesAreNamedAndCounted(t *testing.T) {
	shake := func(change func(*tls.Config), want string) func(client) {
		return func(c client) {
			config := clientTLS()
			change(config)
			if err := exchange(tls.Client(c.TCPConn, config), "park", "never"); err == nil || !strings.Contains(err.Error(), want) {
				c.t.Errorf("the client got %v, want %q", err, want)
			}
		}
	}
	for want, misbehave := range map[string]func(client){
		"expects TLS, but this is plaintext": func(c client) { c.send("park") },
		"oversized record":                   func(c client) { c.write([]byte("\x16\x03\x01\xff\xff")) },
		"did not trust":                      func(c client) { c.write(clientHello()); _ = c.CloseWrite() },
		"bad certificate":                    shake(func(c *tls.Config) { c.ServerName = "other" }, "not other"),
		"didn't provide a certificate": func(c client) {
			config := clientTLS()
			config.Certificates = nil
			if _, err := tls.Client(c.TCPConn, config).Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "certificate required") {
				c.t.Errorf("the client got %v", err)
			}
		},
		"exceeds 65536 bytes": shake(func(c *tls.Config) {
			c.Certificates[0].Certificate = [][]byte{c.Certificates[0].Certificate[0], make([]byte, handshakeBytes)}
		}, ""),
	} {
		t.Run(want, func(t *testing.T) {
			config := serverTLS()
			config.ClientAuth = tls.RequireAndVerifyClientCert
			r := startTLS(t, Options{}, config)
			c := r.dialPlain("TEST")
			misbehave(c)
			c.rest()
			r.wantLog(want, c.LocalAddr().String())
			r.dial().ping()
			if got := r.Counts("TEST"); got.FailedHandshakes != 1 || got.Handshakes != 1 || len(r.parked) > 0 {
				t.Errorf("%+v, and %d requests started", got, len(r.parked))
			}
		})
	}
}

func TestFailedHandshakeLogsLittleOfWhatThePeerSent(t *testing.T) {
	counted := func(b []byte) []byte { return append(binary.BigEndian.AppendUint16(nil, uint16(len(b))), b...) }
	version, random, noSession, noCompression := []byte{3, 3}, make([]byte, 32), []byte{0}, []byte{1, 0}
	unknownSuites := counted(bytes.Repeat([]byte{0x0a}, 16_000))
	hello := slices.Concat([]byte{1, 0}, counted(slices.Concat(version, random, noSession, unknownSuites, noCompression)))
	r := startTLS(t, Options{}, serverTLS())
	c := r.dialPlain("TEST")
	c.write(slices.Concat([]byte{handshakeRecord}, version, counted(hello)))
	c.rest()
	if r.wantLog("no cipher suite"); len(r.logged()) > 1<<10 {
		t.Errorf("%d bytes were logged", len(r.logged()))
	}
}

func TestTinyRecordsDoNotLengthenATurn(t *testing.T) {
	g := make(gate)
	r := startTLS(t, Options{Processors: 1, Handlers: 1, Listeners: []Listener{g.listener()}}, serverTLS())
	c, v := r.dialValve(clientTLS())
	v.release(t, everything)
	bystander, crumbled := r.dial(), sized(park, 500)
	bystander.ping()
	until(t, func() bool { return r.Counts("TEST").Handshakes == 2 })
	for _, b := range framed(crumbled) {
		c.write([]byte{b})
	}
	g.holdDuring(r, func() {
		v.release(t, everything)
		c.awaitDelivery()
		bystander.send("park")
		bystander.awaitDelivery()
	})
	for _, want := range []string{"park", crumbled} {
		req := await(t, r.parked)
		if string(req.Frame()) != want {
			t.Fatalf("a request of %d bytes started, want that of %d", len(req.Frame()), len(want))
		}
		req.NoReply()
	}
}

func TestDamagedRecordEndsTheConnection(t *testing.T) {
	r := startTLS(t, Options{}, serverTLS())
	c, v := r.dialValve(clientTLS())
	c.send("park")
	v.held[len(v.held)-1] ^= 1
	v.release(t, everything)
	c.rest()
	if r.wantLog("bad record MAC"); len(r.parked) > 0 {
		t.Error("a damaged request started")
	}
}

func TestStrayWritesAreBoundedAndLeaveInOrder(t *testing.T) {
	l := new(link)
	defer l.release()
	var want []byte
	for record := byte(0); ; record++ {
		if _, err := l.Write(bytes.Repeat([]byte{record}, 27)); errors.Is(err, errStrayFlood) {
			break
		}
		if want = append(want, bytes.Repeat([]byte{record}, 27)...); len(want) > 2*strayBytes {
			t.Fatal("they have no bound")
		}
	}
	l.beginSealing(sealBytes)
	if _, err := l.Write([]byte("reply")); err != nil {
		t.Fatal(err)
	}
	if l.endSealing(); string(l.sending.bytes) != string(want)+"reply" {
		t.Error("the records are out of order")
	}
}

func TestIdleAndTricklingTLSConnectionsHoldNextToNothing(t *testing.T) {
	r := startTLS(t, Options{Processors: 1, LoginTimeout: time.Hour}, serverTLS())
	c := r.dial()
	c.send(sized(park, 300<<10))
	req := await(t, r.parked)
	req.Reply(replyOf(req.Frame()))
	c.want(sized(park, 300<<10))
	const tricklers = 100
	hello, before := clientHello(), runtime.NumGoroutine()
	for range tricklers {
		r.dialPlain("TEST").write(hello[:100])
	}
	r.settle()
	if more := runtime.NumGoroutine() - before; more >= tricklers/2 {
		t.Errorf("%d unfinished hellos have %d goroutines", tricklers, more)
	}
	conn := req.Conn()
	until(t, func() bool {
		conn.mu.Lock()
		defer conn.mu.Unlock()
		return !conn.writing
	})
	if l := conn.tls; l.raw != nil || l.sending != nil || l.sealed != nil {
		t.Error("an idle connection holds a buffer")
	}
	r.settle() // It orders the look above before the processor's next.
}

func TestPartOfARecordKeepsMemoryInProportion(t *testing.T) {
	l := &link{raw: newBuffer(mostRawBytes), start: 1000, end: 1006}
	defer l.release()
	copy(l.unread(), "\x17\x03\x03\x40\x00x")
	if l.tidy(); l.raw.capacity > 512 || string(l.unread()) != "\x17\x03\x03\x40\x00x" {
		t.Errorf("%q is kept in %d bytes", l.unread(), l.raw.capacity)
	}
}

func TestHandshakeQueuesWithMemoryInProportion(t *testing.T) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	if _, err := unix.Write(pair[1], []byte("\x16\x03\x03\x00\x01x")); err != nil {
		t.Fatal(err)
	}
	h := &handshake{link: &link{fd: pair[0]}}
	defer h.release()
	if err := h.awaitRecord(); err != nil {
		t.Fatal(err)
	}
	if h.raw.capacity > 512 {
		t.Errorf("a record of one byte is kept in %d", h.raw.capacity)
	}
}

func TestHandshakesComputeFewAtOnceAndHoldUpNobodyElse(t *testing.T) {
	var slow atomic.Bool
	computing, finish := make(chan struct{}, 10), make(chan struct{})
	config := serverTLS()
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		if slow.Load() {
			computing <- struct{}{}
			<-finish
		}
		return nil, nil
	}
	internal := Listener{Name: "INTERNAL", TLS: serverTLS(), Internal: true}
	r := startTLS(t, Options{Processors: 1, handshakes: 1, LoginTimeout: time.Hour, Listeners: []Listener{internal}}, config)
	established := r.dial()
	established.ping()
	r.dialValve(clientTLS()) // One that waits for its peer holds no place.
	slow.Store(true)
	var storm sync.WaitGroup
	for range 5 {
		c := r.dialPlain("TEST")
		storm.Go(func() {
			if err := exchange(tls.Client(c.TCPConn, clientTLS()), "echo", "echo"); err != nil {
				t.Error(err)
			}
		})
	}
	await(t, computing)
	impatient := r.dialPlain("TEST")
	impatient.write(clientHello())
	_ = impatient.CloseWrite()
	impatient.wantClosed()
	established.ping()
	if err := exchange(tls.Client(r.dialPlain("INTERNAL").TCPConn, clientTLS()), "echo", "echo"); err != nil {
		t.Error(err)
	}
	if len(computing) > 0 {
		t.Errorf("%d more handshakes are computing", len(computing))
	}
	close(finish)
	storm.Wait()
}

func TestHandshakeThatStopsAnywhereRunsOutOfTime(t *testing.T) {
	r := startTLS(t, Options{LoginTimeout: 20 * time.Millisecond}, serverTLS())
	hello := clientHello()
	for _, n := range []int{0, 3, 100, len(hello)} {
		c := r.dialPlain("TEST")
		_, _ = c.Write(hello[:n]) // It may be too late already.
		c.rest()
	}
	until(t, func() bool {
		return r.Counts("TEST").LoginTimeouts == 4 && strings.Contains(r.logged(), "finish a TLS handshake")
	})
	if got := r.Counts("TEST"); got.FailedHandshakes != 0 {
		t.Errorf("%+v", got)
	}
}

func TestCloseEndsHandshakesAtEveryStage(t *testing.T) {
	r := startTLS(t, Options{LoginTimeout: time.Hour, handshakes: 1}, serverTLS())
	waiting, _ := r.dialValve(clientTLS())
	hello := clientHello()
	for i := range 20 {
		r.dialPlain("TEST").write(hello[:len(hello)-i%2])
	}
	r.Close()
	waiting.wantClosed()
	if open := r.Connections("TEST"); open != 0 {
		t.Errorf("%d connections are open", open)
	}
}

// afterReply is a Timer, and so runs while the sender of a reply is still the connection's writer.
type afterReply func()

func (f afterReply) Observe(Phases) { f() }

func TestOrderlyCloseSaysSoInTLS(t *testing.T) {
	r := startTLS(t, Options{Timed: true}, serverTLS())
	for _, closedUnderWriter := range []bool{false, true} {
		c := r.dial()
		c.send("park")
		req := await(t, r.parked)
		if conn := req.Conn(); closedUnderWriter {
			req.Time(afterReply(func() {
				until(t, func() bool {
					conn.mu.Lock()
					defer conn.mu.Unlock()
					return conn.closed
				})
			}))
		}
		req.Hangup(nil)
		if alert, err := io.ReadAll(c.TCPConn); err != nil || len(alert) == 0 {
			t.Errorf("the socket ended with %q, %v", alert, err)
		}
	}
}

func TestTLSClientOfAPlaintextListenerIsNamed(t *testing.T) {
	r := start(t, Options{})
	c := r.dial()
	if _, err := ClientTLS(t.Context(), c.TCPConn, clientTLS()); err == nil {
		t.Error("the handshake succeeded")
	}
	if _, err := c.Write([]byte{0}); !errors.Is(err, net.ErrClosed) {
		t.Errorf("the socket was left open: %v", err)
	}
	r.wantLog("this is a TLS handshake, but the listener is plaintext")
}
