//go:build interop

package interop

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestKafkaToolsMoveAReplicaBetweenDirectories(t *testing.T) {
	t.Parallel()
	nodes := rig.New(t, rig.Options{Controllers: 1, Brokers: 2})
	c := &cluster{Layout: nodes.Layout, t: t, broker: nodes.Node(1).Address}
	two := nodes.Node(2)
	first, second, broken := two.DataDir, two.DataDir+"-second", two.DataDir+"-unmounted"
	settings, err := os.ReadFile(two.ConfigFile)
	c.must(err)
	c.must(os.WriteFile(two.ConfigFile, []byte(strings.Replace(string(settings), first, first+","+second+","+broken, 1)), 0o644))
	if got := rig.Run(t, "kctl", "storage", "format", "--config", two.ConfigFile, "--cluster-id", nodes.ClusterID, "--ignore-formatted"); got.ExitCode != 0 {
		t.Fatalf("%+v", got)
	}
	c.must(os.RemoveAll(broken))
	nodes.Start(101, 1, 2)
	nodes.AwaitBrokers(1, 2)
	c.kctl("topic create orders --partitions 1 -r 2", "")
	c.kctl("partition reassign -t orders --replicas 1 --change-replication-factor --yes", "")
	c.kctl("partition moves --wait", "")
	c.kctl("produce orders --compression none", strings.Repeat(strings.Repeat("v", 1000)+"\n", 500))

	plan := func(dir string) string {
		return " --reassignment-json-file " + tempFile(t,
			fmt.Sprintf(`{"version":1,"partitions":[{"topic":"orders","partition":0,"replicas":[2],"log_dirs":[%q]}]}`, dir))
	}
	const tool = "kafka-reassign-partitions "
	c.wantMatches(c.kafka(tool+"--execute"+plan(second), ""), 1, "^Successfully started moving log directory to "+regexp.QuoteMeta(second))
	c.kctl("partition moves --wait", "")

	c.kafka(tool+"--execute --replica-alter-log-dirs-throttle 1"+plan(first), "")
	dirs := c.refusal("kafka-log-dirs --describe --broker-list 2") // It names an exception.
	c.wantMatches(dirs, 1, `"offsetLag":[1-9]\d*,"isFuture":true}\],"error":null,"logDir":"`+regexp.QuoteMeta(first)+`"`)
	c.wantMatches(dirs, 1, `"offsetLag":0,"isFuture":false}\],"error":null,"logDir":"`+regexp.QuoteMeta(second)+`"`)
	c.wantMatches(dirs, 1, `KafkaStorageException","logDir":"`+regexp.QuoteMeta(broken)+`"`)

	c.kctl("config set --broker 2 replica.alter.log.dirs.io.max.bytes.per.second=100000000", "")
	c.kctl("disk move --broker 2 --topic orders --wait --to "+first, "")
	c.wantMatches(c.kafka(tool+"--verify"+plan(first), ""), 2, `^Reassignment of replica orders-0-2 completed successfully|^Clearing broker-level throttles`)
	c.wantMatches(c.kctl("topic describe orders --json", ""), 1, `"replicas":\[2\].*"endOffset":500`)
}
