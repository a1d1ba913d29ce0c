package ctl

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/metadata"
)

// shownPerCode keeps the text to a screen when one fault has many faces.
const shownPerCode = 3

func clusterHealthCommand() *cobra.Command {
	var (
		flags  controllerFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Say what is wrong with the cluster and what to do",
		Long: `Say what is wrong with the cluster and what to do, and exit with 0 only if there is no problem.

Problems are a lost quorum, a controller that is down or lags, a broker that is fenced or does not answer, partitions
that are offline, under their minimum ISR or under-replicated, transactions that hang, and a remote store that fails or
has lost an object. Warnings do not change the exit status: transactions open for over a minute, leases held, an
unfinished roll, throttles with no move running, topics with one replica or a minimum ISR above their replicas, and
settings in a node's file that a cluster default overrides.

kctl asks each controller and broker itself, so it must be able to reach them all. Without a quorum it reports from the
newest metadata that it can find.`,
		Example: `  kctl cluster health
  kctl cluster health --bootstrap-controller c1:9093,c2:9093 --json | jq -r '.findings[].code'`,
		Args: operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			survey, err := surveyCluster(cmd.Context(), &flags)
			if err != nil {
				return err
			}
			verdict := survey.verdict()
			if asJSON {
				return errors.Join(verdict.err(), writeJSON(cmd.OutOrStdout(), verdict))
			}
			return errors.Join(verdict.err(), verdict.write(cmd.OutOrStdout()))
		},
	}
	flags.addFlags(cmd)
	jsonFlag(cmd, &asJSON)
	return cmd
}

// healthVerdict is the JSON of health.
type healthVerdict struct {
	Healthy       bool               `json:"healthy"`
	ClusterID     string             `json:"clusterId"`
	LeaderID      *metadata.BrokerID `json:"leaderId"`
	Controllers   int                `json:"controllers"`
	ControllersUp int                `json:"controllersUp"`
	Brokers       int                `json:"brokers"`
	BrokersUp     int                `json:"brokersUp"`
	Topics        int                `json:"topics"`
	Partitions    int                `json:"partitions"`
	Moving        int                `json:"movingPartitions"`
	Tiered        *health.TierTotals `json:"tiered,omitempty"`
	Findings      []health.Finding   `json:"findings"`

	leaderUnknown bool
}

func (s *clusterSurvey) verdict() healthVerdict {
	v := healthVerdict{
		ClusterID: s.seed.Status.ClusterID, Controllers: len(s.Voters), ControllersUp: answered(s.Voters), BrokersUp: answered(s.Brokers),
		Findings: append([]health.Finding{}, health.Diagnose(s.Facts)...), Tiered: s.Tiered(), leaderUnknown: s.LeaderUnknown(),
	}
	if s.Leader != metadata.NoBroker {
		v.LeaderID = &s.Leader
	}
	v.Brokers, v.Topics, v.Partitions, v.Moving = len(s.Census.Brokers), s.Census.Topics, s.Census.Partitions, s.Census.Moving
	v.Healthy = v.err() == nil
	return v
}

func answered(nodes []health.Contact) (n int) {
	for _, node := range nodes {
		if node.Failure == "" {
			n++
		}
	}
	return n
}

func (v healthVerdict) err() error {
	problems := 0
	for _, f := range v.Findings {
		if f.Severity == health.Problem {
			problems++
		}
	}
	if problems == 0 {
		return nil
	}
	return fmt.Errorf("the cluster is not healthy: %s", count(problems, "problem"))
}

func (v healthVerdict) write(w io.Writer) error {
	var out strings.Builder
	line := func(label, format string, args ...any) {
		fmt.Fprintf(&out, "%-13s%s\n", label, printable(fmt.Sprintf(format, args...)))
	}
	quorum, age := "up, no leader", ", as last known"
	if v.LeaderID != nil {
		quorum, age = fmt.Sprintf("up, %d leads", *v.LeaderID), ""
	} else if v.leaderUnknown {
		quorum = "answered, leader unknown"
	}
	line("Cluster", "%s", v.ClusterID)
	line("Controllers", "%d of %d %s", v.ControllersUp, v.Controllers, quorum)
	line("Brokers", "%d of %d up", v.BrokersUp, v.Brokers)
	line("Partitions", "%d in %s, %d moving%s", v.Partitions, count(v.Topics, "topic"), v.Moving, age)
	if t := v.Tiered; t != nil {
		line("Tiered", "%s: %v local, %v remote, %v to upload",
			count(t.Partitions, "partition"), vfs.Bytes(t.LocalBytes), vfs.Bytes(t.RemoteBytes), vfs.Bytes(t.LagBytes))
	}
	if len(v.Findings) > 0 {
		out.WriteByte('\n')
	}
	seen, hidden := map[string]int{}, 0
	for _, f := range v.Findings {
		if seen[f.Code]++; seen[f.Code] > shownPerCode {
			hidden++
			continue
		}
		line(strings.ToUpper(string(f.Severity)), "%s", f.What)
		if examples := strings.Join(f.Examples, ", "); f.Count > len(f.Examples) {
			line("", "%s and %d more", examples, f.Count-len(f.Examples))
		} else if examples != "" {
			line("", "%s", examples)
		}
		line("", "-> %s", f.Remedy)
	}
	if hidden > 0 {
		fmt.Fprintf(&out, "\n%d more of the same kinds; --json has them all.\n", hidden)
	}
	if v.Healthy {
		out.WriteString("\nThe cluster is healthy.\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}
