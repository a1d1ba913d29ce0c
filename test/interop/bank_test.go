//go:build interop

package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/bank"
	"github.com/kontiki-log/kontiki/test/internal/consumers"
)

func TestR50BankKeepsItsTotalThroughKillsAndPauses(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]func(*testing.T){
		"Java with the older protocols": func(t *testing.T) { bank.Run(t, javaBank(consumers.Classic), 1) },
		"Java with the newer protocols": func(t *testing.T) { bank.Run(t, javaBank(consumers.Consumer), 2) },
		// It knows only the older protocol of transactions, which a cluster at the newer must go on serving.
		"librdkafka": func(t *testing.T) { bank.Run(t, librdkafkaBank(t), 2) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t)
		})
	}
}

// tellerProperties returns those that Java and librdkafka both know.
func tellerProperties(desk bank.Desk, protocol consumers.Protocol) []string {
	properties := []string{
		"bootstrap.servers=" + strings.Join(desk.Bootstrap, ","), "reconnect.backoff.max.ms=200", "retry.backoff.ms=20", "linger.ms=0",
		"transactional.id=" + desk.Name, fmt.Sprint("transaction.timeout.ms=", desk.Timeout.Milliseconds()),
		"group.id=" + bank.Group, "isolation.level=read_committed", "enable.auto.commit=false", "auto.offset.reset=earliest",
	}
	if protocol == consumers.Consumer {
		return append(properties, "group.protocol=consumer")
	}
	return append(properties, "group.instance.id="+desk.Name,
		fmt.Sprint("session.timeout.ms=", bank.Session.Milliseconds()), fmt.Sprint("heartbeat.interval.ms=", bank.Heartbeat.Milliseconds()))
}

func javaBank(protocol consumers.Protocol) bank.Client {
	return bank.Client{
		Teller: func(t testing.TB, desk bank.Desk) *exec.Cmd {
			return javaProgram(t, "Teller", tellerProperties(desk, protocol)...)
		},
		Auditor: func(t testing.TB, bootstrap []string) *exec.Cmd {
			return javaProgram(t, "Auditor", strings.Join(bootstrap, ","))
		},
	}
}

// librdkafkaProgram builds the one in the directory librdkafka.
func librdkafkaProgram(t *testing.T) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "teller")
	build := exec.CommandContext(t.Context(), "go", "build", "-C", "librdkafka", "-buildvcs=false", "-o", program)
	build.Env = append(os.Environ(), "CGO_ENABLED=1")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the teller, which needs gcc and librdkafka's headers: %v\n%s", err, output)
	}
	return program
}

// librdkafkaBank has kcat for its auditor.
func librdkafkaBank(t *testing.T) bank.Client {
	t.Helper()
	program := librdkafkaProgram(t)
	return bank.Client{
		Teller: func(_ testing.TB, desk bank.Desk) *exec.Cmd {
			return exec.Command(program, append(tellerProperties(desk, consumers.Classic), "fetch.wait.max.ms=100", "fetch.error.backoff.ms=50")...)
		},
		Auditor: func(_ testing.TB, bootstrap []string) *exec.Cmd {
			return exec.Command("kcat", "-F", "/dev/null", "-b", strings.Join(bootstrap, ","), "-X", "isolation.level=read_committed",
				"-X", "reconnect.backoff.max.ms=200", "-C", "-t", bank.LedgerTopic, "-o", "beginning", "-E", "-u", "-q", "-f", `%p %o %s\n`)
		},
	}
}
