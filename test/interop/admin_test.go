//go:build interop

package interop

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestKafkaTopics(t *testing.T) {
	c := start(t)
	c.wantEqual(c.kafka("kafka-topics --create --topic orders --partitions 2 --replication-factor 3 --config retention.ms=86400000", ""), "Created topic orders.\n")
	c.kafka("kafka-topics --alter --topic orders --partitions 5", "")
	c.wantEqual(c.kafka("kafka-topics --list", ""), "orders\n")

	theirs, ours := c.kafka("kafka-topics --describe --topic orders", ""), c.kctl("topic describe orders", "")
	id := c.wantMatches(ours, 1, `^ID: +(\S+)$`)[0][1]
	c.wantMatches(theirs, 1, `^Topic: orders\tTopicId: `+id+`\tPartitionCount: 5\tReplicationFactor: 3\tConfigs: .*retention.ms=86400000`)
	c.wantMatches(theirs, 1, `Configs: .*min.insync.replicas=2`)
	for _, p := range c.wantMatches(theirs, 5, `^\tTopic: orders\tPartition: (\d)\tLeader: (\d)\tReplicas: (\d,\d,\d)\tIsr: (\d,\d,\d)\tElr: \tLastKnownElr: $`) {
		c.wantMatches(ours, 1, fmt.Sprintf(`^%s +%s +0 +%s +%s `, p[1], p[2], p[3], p[4]))
	}

	c.kafka("kafka-topics --delete --topic orders", "")
	c.wantEqual(c.kctl("topic list --json", ""), "[]\n")
}

func TestKafkaGetOffsets(t *testing.T) {
	c := start(t)
	first := c.writeEverySecond("timed", 10)
	between := fmt.Sprint(first.Add(2500 * time.Millisecond).UnixMilli())
	for when, offset := range map[string]string{"latest": "10", "earliest": "0", "max-timestamp": "9", between: "3"} {
		c.wantEqual(c.kafka("kafka-get-offsets --topic timed --time "+when, ""), "timed:0:"+offset+"\n")
	}
}

func TestKafkaMetadataQuorum(t *testing.T) {
	c := start(t)
	// With the metadata log at rest, only the times differ from one call to the next.
	rig.Eventually(t, "every node to catch up", func() error {
		if table := c.kctl("quorum describe --replication --timeout 30s", ""); len(regexp.MustCompile(`\t0 +\t`).FindAllString(table, -1)) != 6 {
			return fmt.Errorf("some lag:\n%s", table)
		}
		return nil
	})
	times := regexp.MustCompile(`\d{13}|\d+ ms ago *|MaxFollowerLagTimeMs: {3}\d+`)
	for _, line := range []string{
		"--bootstrap-server " + c.broker + " describe --status",
		"--bootstrap-server " + c.broker + " describe --replication",
		"--bootstrap-controller " + c.BootstrapControllers()[0] + " describe --status",
		"--bootstrap-controller " + c.BootstrapControllers()[1] + " describe --replication --human-readable",
	} {
		theirs, _ := c.tool("", "kafka-metadata-quorum", strings.Fields(line)...)
		ours := rig.Run(t, "kctl", strings.Fields("metadata-quorum --timeout 30s "+line)...)
		c.wantEqual(times.ReplaceAllString(ours.Stdout+ours.Stderr, "TIME"), times.ReplaceAllString(theirs, "TIME"))
		if strings.Contains(line, "--replication") {
			c.wantMatches(theirs, 1, `^10\d .*\tLeader  \t$`)
			c.wantMatches(theirs, 2, `^10\d .*\tFollower\t$`)
			c.wantMatches(theirs, 3, `^\d .*\tObserver\t$`)
		} else {
			c.wantMatches(theirs, 3, `"endpoints": \["CONTROLLER://`+c.Host+`:2119\d"\]`)
		}
	}
}

func TestKafkaLeaderElection(t *testing.T) {
	c := start(t, "--override", "auto.leader.rebalance.enable=false")
	c.kafka("kafka-topics --create --topic moved --replica-assignment 3:1:2", "")
	if err := syscall.Kill(c.dev.Pid("broker 3"), syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	again := c.dev.Await(`broker 3 exited: .*\nTo start it again: (.*)\n`)[1]
	broker, err := devcluster.StartProcess(c.Nodes()[5], []string{"sh", "-c", "exec " + again})
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Kill()
	awaitLeader := func(id string) {
		rig.Eventually(t, "a full ISR under broker "+id, func() error {
			if state := c.kctl("topic describe moved", ""); !regexp.MustCompile(`\n0 +` + id + ` +\d +3,1,2 +\d,\d,\d `).MatchString(state) {
				return fmt.Errorf("the topic is:\n%s", state)
			}
			return nil
		})
	}
	awaitLeader("1")
	c.wantEqual(c.kafka("kafka-leader-election --election-type preferred --topic moved --partition 0", ""),
		"Successfully completed leader election (PREFERRED) for partitions moved-0\n")
	awaitLeader("3")
}

func TestKafkaBrokerAPIVersions(t *testing.T) {
	c := start(t)
	versions := c.kafka("kafka-broker-api-versions", "")
	for i, address := range c.Bootstrap() {
		c.wantMatches(versions, 1, fmt.Sprintf(`^%s \(id: %d rack: null isFenced: false\)`, address, i+1))
	}
	// These are the ranges of Apache Kafka 4.4.
	for _, api := range []string{
		"Produce(0): 0 to 13", "Fetch(1): 4 to 18", "ListOffsets(2): 1 to 11", "Metadata(3): 0 to 13", "ApiVersions(18): 0 to 5",
		"CreateTopics(19): 2 to 7", "DeleteTopics(20): 1 to 6", "InitProducerId(22): 0 to 5", "OffsetForLeaderEpoch(23): 2 to 4",
		"DescribeConfigs(32): 1 to 4", "CreatePartitions(37): 0 to 3", "ElectLeaders(43): 0 to 2", "DescribeQuorum(55): 0 to 2",
		"DescribeCluster(60): 0 to 2", "DescribeTopicPartitions(75): 0",
	} {
		c.wantMatches(versions, 3, `^\t`+regexp.QuoteMeta(api)+` \[usable: `)
	}
	c.wantMatches(versions, 0, `UNKNOWN`)
}

func TestKafkaFeatures(t *testing.T) {
	c := start(t)
	features := c.kafka("kafka-features describe", "")
	c.wantMatches(features, 1, `^Feature: metadata.version .*FinalizedVersionLevel: 4\.\d-IV\d `)
	c.wantMatches(features, 1, `^Feature: eligible.leader.replicas.version .*FinalizedVersionLevel: 1 `)
	c.wantMatches(features, 1, `^Feature: kontiki.metadata.version .*FinalizedVersionLevel: [1-9]`)
}

func TestKafkaClusterID(t *testing.T) {
	c := start(t)
	info := rig.Run(t, "kctl", "storage", "info", "--json", "--config", c.Nodes()[0].ConfigFile)
	want := "Cluster ID: " + c.wantMatches(info.Stdout, 1, `"clusterId":"(\S{22})"`)[0][1] + "\n"
	for flag, address := range map[string]string{"--bootstrap-server": c.broker, "--bootstrap-controller": c.BootstrapControllers()[2]} {
		got, _ := c.tool("", "kafka-cluster", "cluster-id", flag, address)
		c.wantEqual(got, want)
	}
}
