//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/consumers"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// java returns Kafka's own consumer, with more flags of kafka-verifiable-consumer. It commits after every poll.
func java(protocol consumers.Protocol, flags ...string) consumers.Client {
	return consumers.Client{Protocol: protocol, Parse: parseVerifiable, Command: func(t testing.TB, seat consumers.Seat) *exec.Cmd {
		settings := "client.id=" + seat.ClientID + "\n"
		args := []string{
			"--bootstrap-server", strings.Join(seat.Bootstrap, ","), "--group-id", seat.Group, "--topic", seat.Topic,
			"--group-protocol", string(protocol), "--reset-policy", "earliest", "--verbose",
		}
		if protocol == consumers.Classic { // Under the other, the broker sets both.
			settings += fmt.Sprintf("heartbeat.interval.ms=%d\n", consumers.Heartbeat.Milliseconds())
			args = append(args, "--session-timeout", fmt.Sprint(seat.Session.Milliseconds()))
		}
		args = append(args, "--command-config", tempFile(t, settings))
		return apacheKafka(t).Command(t.Context(), "kafka-verifiable-consumer", append(args, flags...)...)
	}}
}

func parseVerifiable(line string) (report consumers.Report, err error) {
	var event struct {
		Name string
		workload.Record
		Offsets []consumers.Commit
		Success bool
	}
	err = json.Unmarshal([]byte(line), &event)
	switch event.Name {
	case "record_data":
		report.Reads = []workload.Record{event.Record}
	case "offsets_committed":
		if event.Success {
			report.Commits = event.Offsets
		}
	case "partitions_assigned", "partitions_revoked":
		report.Rebalances = 1
	}
	return report, err
}

// librdkafka returns kcat. The library marks a record for commit as it hands it over, and kcat
// does not print one that it is handed after SIGTERM.
func librdkafka(strategy string) consumers.Client {
	return consumers.Client{Protocol: consumers.Classic, Parse: consumers.ParsePlain, DropsLast: true, Command: func(_ testing.TB, seat consumers.Seat) *exec.Cmd {
		args := []string{"-F", "/dev/null", "-b", strings.Join(seat.Bootstrap, ","), "-u", "-f", `read %p %o %s\n`}
		for name, value := range map[string]any{
			"client.id":                     seat.ClientID,
			"partition.assignment.strategy": strategy,
			"auto.offset.reset":             "earliest",
			"session.timeout.ms":            seat.Session.Milliseconds(),
			"heartbeat.interval.ms":         consumers.Heartbeat.Milliseconds(),
			"auto.commit.interval.ms":       consumers.Heartbeat.Milliseconds(),
		} {
			args = append(args, "-X", fmt.Sprint(name, "=", value))
		}
		// Without -E it exits whenever the only broker that it has connected to goes away.
		return exec.Command("kcat", append(args, "-E", "-G", seat.Group, seat.Topic)...)
	}}
}

// buildSarama returns the path of the program in the directory sarama.
func buildSarama(t *testing.T) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "sarama")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-C", "sarama", "-buildvcs=false", "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("building sarama's member: %v\n%s", err, output)
	}
	return program
}

func sarama(program string, flags ...string) consumers.Client {
	return consumers.Client{Protocol: consumers.Classic, Parse: consumers.ParsePlain, Command: func(_ testing.TB, seat consumers.Seat) *exec.Cmd {
		return exec.Command(program, append([]string{
			"-brokers", strings.Join(seat.Bootstrap, ","), "-group", seat.Group, "-topic", seat.Topic, "-client-id", seat.ClientID,
			"-session", seat.Session.String(), "-heartbeat", consumers.Heartbeat.String(),
		}, flags...)...)
	}}
}
