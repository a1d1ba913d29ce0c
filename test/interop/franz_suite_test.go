//go:build interop && long

package interop

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kontiki-log/kontiki/test/internal/consumers"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// franzRelease is the one whose tests are named here.
const franzRelease = "github.com/twmb/franz-go v1.22.3"

// franzTests are the tests of pkg/kgo that use the cluster of KGO_SEEDS, and must pass. Those that
// are neither here nor in franzSkips test the client alone, and some of them dial fixed local ports.
var franzTests = []string{
	"Test848RegexBrokerResolves", "TestAddRemovePartitions", "TestClient_Produce", "TestClient_ProduceLargeMessages",
	"TestConsumeMaxDecompressBatchBytes", "TestConsumeRegex", "TestConsumeTopicRetrieval", "TestConsumeTopicRetrieval_Many",
	"TestDirectPartitionPurge", "TestGroupETL", "TestGroupSimple", "TestIssue325", "TestIssue337", "TestIssue434", "TestIssue523",
	"TestIssue648", "TestIssue769", "TestIssue810", "TestIssue831", "TestIssue865", "TestIssue1034",
	"TestIssueFetchLargerThanBrokerMaxReadBytes", "TestIssueProduceSyncManualPartitionNegativeDoesNotPanic", "TestPauseIssue489",
	"TestPauseIssueOct2023", "TestPing", "TestPooling", "TestTxnEtl", "TestUnknownGroupOffsetFetchPinned",
}

// franzSkips are the tests that must skip themselves, and why they do.
var franzSkips = map[string]string{
	"TestConsumeRegexShareSkipsInternal":       "share groups are not advertised",
	"TestShareGroup":                           "share groups are not advertised",
	"TestShareGroupAckOnClose":                 "share groups are not advertised",
	"TestShareGroupETL":                        "share groups are not advertised",
	"TestShareGroupOffsetsAdmin":               "share groups are not advertised",
	"TestOAuthAuth":                            "SASL is not advertised",
	"TestSCRAMAuth":                            "SASL is not advertised",
	"TestSCRAMAuthBadCredentials":              "SASL is not advertised",
	"TestIssueProduceBrokerTooOldFailsRecords": "Produce is advertised from version 0, as Kafka does",
}

var (
	franzPipelines = []string{"TestGroupETL", "TestTxnEtl"}
	franzCases     = []string{"range", "range/848", "cooperative-sticky", "cooperative-sticky/static", "sticky/848", "sticky/848/static"}
)

func TestLongFranzGoPassesItsOwnTests(t *testing.T) {
	want := franzPasses(franzTests...)
	for name := range franzSkips {
		want[name] = "SKIP"
	}
	pattern := "^(" + strings.Join(slices.AppendSeq(slices.Clone(franzTests), maps.Keys(franzSkips)), "|") + ")$"
	startFranzTests(t, buildFranzTests(t), pattern, rig.Start(t, rig.Options{}).Bootstrap()...).want(want)
}

// The tests that move records through chains of groups are the ones written to outlast a broker, but
// any error ends them. The client reports one when it is refused twice running, as by one dead broker
// under its ID and as a seed, and when it fetches offsets from a dead coordinator. So one broker is
// the only seed and the groups' coordinator, and those that die lead partitions and transactions.
func TestLongFranzGoPassesItsPipelinesWhileBrokersAreKilled(t *testing.T) {
	program := buildFranzTests(t)
	for _, test := range franzPipelines {
		t.Run(test, func(t *testing.T) {
			cluster := rig.Start(t, rig.Options{Properties: map[string]string{"offsets.topic.num.partitions": "1", "broker.session.timeout.ms": "60000"}})
			admin := kadm.NewClient(cluster.Client())
			var spared kadm.FindCoordinatorResponse
			rig.Eventually(t, "a coordinator", func() error {
				spared = admin.FindGroupCoordinators(t.Context(), "any")["any"]
				return spared.Err
			})
			run := startFranzTests(t, program, "^"+test+"$", cluster.Node(spared.NodeID).Address)
			awaitFirstCommit(t, admin)
			for _, broker := range slices.Repeat(cluster.BrokerIDs(), 2) {
				if broker == spared.NodeID {
					continue
				}
				cluster.Kill(broker)
				cluster.AwaitBrokers(slices.DeleteFunc(cluster.BrokerIDs(), func(id int32) bool { return id == broker })...)
				cluster.Start(broker)
				cluster.AwaitFullISRs(consumers.OffsetsTopic)
			}
			run.want(franzPasses(test))
		})
	}
}

// franzPasses returns the verdicts of tests that pass, with every case of a pipeline.
func franzPasses(tests ...string) map[string]string {
	verdicts := map[string]string{}
	for _, test := range tests {
		verdicts[test] = "PASS"
		if slices.Contains(franzPipelines, test) {
			for _, name := range franzCases {
				verdicts[test+"/"+name] = "PASS"
			}
		}
	}
	return verdicts
}

// awaitFirstCommit returns once records have begun to move.
func awaitFirstCommit(t *testing.T, admin *kadm.Client) {
	t.Helper()
	rig.Eventually(t, "a group to commit", func() error {
		listed, err := admin.ListGroups(t.Context())
		if err != nil {
			return err
		}
		for _, fetched := range admin.FetchManyOffsets(t.Context(), listed.Groups()...) {
			if len(fetched.Fetched) > 0 {
				return nil
			}
		}
		return errors.New("none has")
	})
}

// buildFranzTests compiles them where they lie, in the module cache.
func buildFranzTests(t *testing.T) (program string) {
	t.Helper()
	module, _, _ := strings.Cut(franzRelease, " ")
	if output, err := exec.CommandContext(t.Context(), "go", "list", "-m", module).Output(); err != nil || string(output) != franzRelease+"\n" {
		t.Fatalf("go.mod has %q (%v): bring franzTests and franzSkips from %s up to it", output, err, franzRelease)
	}
	program = filepath.Join(t.TempDir(), "kgo.test")
	if output, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-o", program, module+"/pkg/kgo").CombinedOutput(); err != nil {
		t.Fatalf("building franz-go's tests: %v\n%s", err, output)
	}
	return program
}

type franzRun struct {
	t           *testing.T
	cmd         *exec.Cmd
	output, log strings.Builder
}

func startFranzTests(t *testing.T, program, pattern string, seeds ...string) *franzRun {
	t.Helper()
	r := &franzRun{t: t, cmd: exec.CommandContext(t.Context(), program, "-test.v", "-test.timeout=10m", "-test.run", pattern)}
	// Nothing is inherited, since other variables would aim some tests at other clusters.
	r.cmd.Env = []string{"KGO_SEEDS=" + strings.Join(seeds, ","), "KGO_TEST_RECORDS=20000"}
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	r.cmd.Dir, r.cmd.Stdout, r.cmd.Stderr = t.TempDir(), &r.output, &r.log
	if err := r.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return r
}

var franzVerdict = regexp.MustCompile(`(?m)^ *--- (PASS|FAIL|SKIP): (\S+)`)

// want waits for the end, and requires these verdicts. Every other subtest must pass.
func (r *franzRun) want(verdicts map[string]string) {
	r.t.Helper()
	err := r.cmd.Wait()
	got, passed := map[string]string{}, 0
	for _, match := range franzVerdict.FindAllStringSubmatch(r.output.String(), -1) {
		verdict, name := match[1], match[2]
		if _, named := verdicts[name]; named || verdict != "PASS" {
			got[name] = verdict
		}
		if verdict == "PASS" {
			passed++
		}
	}
	// A pipeline passes without checking its records if a commit was refused as stale.
	if strings.Contains(r.output.String(), "skipping validation") {
		err = errors.Join(err, errors.New("a test left out its checks"))
	}
	if diff := cmp.Diff(verdicts, got); diff != "" || err != nil {
		log := filepath.Join(r.t.ArtifactDir(), "clients.log")
		r.t.Fatalf("%v; -want +got:\n%s\n%s\nWith -artifacts, the clients' log stays in %s.",
			errors.Join(err, os.WriteFile(log, []byte(r.log.String()), 0o644)), diff, &r.output, log)
	}
	r.t.Logf("%d tests and subtests passed", passed)
}
