package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
)

func by(user string) Origin {
	return Origin{Request: "Produce", Principal: "User:" + user, Address: netip.MustParseAddr("10.0.0.7")}
}

func denial(user, topic string) Denial { return Denial{by(user), "WRITE", "TOPIC", topic} }

// output takes no line until it is opened.
type output struct {
	bytes.Buffer
	opened chan struct{}
}

func (o *output) Write(line []byte) (int, error) {
	<-o.opened
	return o.Buffer.Write(line)
}

func open(t *testing.T, file string, level hclog.Level) (*Log, *output) {
	out := &output{opened: make(chan struct{})}
	l, err := Open(hclog.New(&hclog.LoggerOptions{Output: out, DisableTime: true}), file, level)
	if err != nil {
		t.Fatal(err)
	}
	return l, out
}

func (o *output) want(t *testing.T, part string, times int) {
	t.Helper()
	if got := strings.Count(o.String(), part); got != times {
		t.Errorf("%q occurs %d times, want %d, in:\n%.2000s", part, got, times, o)
	}
}

func TestUsersTextCannotForgeAnEntry(t *testing.T) {
	l, out := open(t, "", hclog.Info)
	close(out.opened)
	l.Denied(denial("eve\n[INFO]  change:", "a\" outcome=done\x1b"))
	l.Changed(by("bob"), "done", "settings", []string{"x\ny"}, "partitions", int32(3), "topic", strings.Repeat("é", 10_000))
	l.Close()
	out.want(t, "\n", 2)
	out.want(t, `denied: request="Produce" principal="User:eve\n[INFO]  change:" address="10.0.0.7" operation="WRITE" resource_type="TOPIC" resource="a\" outcome=done\x1b"`, 1)
	out.want(t, `settings="[x\ny]" partitions=3`, 1)
	out.want(t, `é..." outcome=done`, 1)
}

func TestAFloodIsBoundedCountedAndHidesNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, out := open(t, "", hclog.Info)
		for i := range 5000 { // Nothing can be written meanwhile.
			l.Denied(denial("eve", fmt.Sprint(i/2)))
		}
		l.Denied(denial("bob", "orders"))
		l.Changed(by("admin"), "done")
		close(out.opened)
		time.Sleep(period)
		synctest.Wait()
		out.want(t, "User:eve", denialsPerPrincipal)
		out.want(t, "User:bob", 1)
		out.want(t, "User:admin", 1)
		out.want(t, "denials=4900 changes=0", 1)

		for i := range denialsInAll + 7 {
			l.Denied(denial(fmt.Sprint("many", i), "orders"))
		}
		l.Close()
		out.want(t, "User:many", denialsInAll)
		out.want(t, "denials=7 changes=0", 1)
	})
}

func TestAStalledLogHoldsOnlySoManyChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, out := open(t, "", hclog.Info)
		l.logger.SetLevel(hclog.Warn)
		l.Denied(denial("eve", "orders"))
		synctest.Wait()
		for range maxPending + 3 {
			l.Changed(Origin{}, "done")
		}
		close(out.opened)
		l.Close()
		out.want(t, "denials=0 changes=3", 1)
	})
}

func TestTheFileCanBeRotatedAndIsNotNeededToGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "audit.log")
		l, out := open(t, file, hclog.Warn)
		close(out.opened)
		for _, topic := range []string{"first", "second"} {
			l.Changed(by("admin"), "done")
			l.Denied(denial("eve", topic))
			synctest.Wait()
			text, err := os.ReadFile(file)
			var only struct{ Principal, Resource string }
			if err != nil || json.Unmarshal(text, &only) != nil || only.Principal != "User:eve" || only.Resource != topic {
				t.Fatalf("the file has %s, %v", text, err)
			}
			if err := os.Rename(file, file+".1"); err != nil {
				t.Fatal(err)
			}
		}
		if err := os.Mkdir(file, 0o700); err != nil {
			t.Fatal(err)
		}
		l.Denied(denial("eve", "third"))
		l.Close()
		out.want(t, "cannot write the audit log's file", 1)
		out.want(t, "User:eve", 1)
		if _, err := Open(hclog.NewNullLogger(), file, hclog.Info); err == nil {
			t.Error("a directory was taken for the file")
		}
	})
}
