//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestKafkaReassignPartitions(t *testing.T) {
	// A follower copies one batch at a time.
	c := start(t, "--override", "replica.fetch.max.bytes=1")
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "plan.json")
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		return path
	}
	c.kctl("topic create orders --partitions 1 -r 3", "")
	c.kctl("partition reassign -t orders --replicas 1 --change-replication-factor --yes", "")
	for i := range 3 {
		c.kctl("produce orders", keyedLines(fmt.Sprint(i), 200))
	}

	const tool = "kafka-reassign-partitions "
	topics := file(`{"version":1,"topics":[{"topic":"orders"}]}`)
	plans := c.wantMatches(c.kafka(tool+"--generate --broker-list 2 --topics-to-move-json-file "+topics, ""), 2, `^\{.*\}$`)
	back, plan := file(plans[0][0]), " --reassignment-json-file "+file(plans[1][0])

	c.wantMatches(c.kafka(tool+"--execute --throttle 1"+plan, ""), 1, "^Successfully started partition reassignment for orders-0$")
	c.wantMatches(c.kafka(tool+"--list", ""), 1, `^orders-0: replicas: 2,1\. adding: 2\. removing: 1\.$`)
	c.wantMatches(c.kafka(tool+"--cancel --preserve-throttles"+plan, ""), 1, "^Successfully cancelled partition reassignment for: orders-0$")

	c.kafka(tool+"--execute --throttle 10000000"+plan, "")
	c.kctl("partition moves --wait", "")
	c.wantMatches(c.kafka(tool+"--verify"+plan, ""), 3, `^Reassignment of partition orders-0 is completed\.$|^Clearing (broker|topic)-level throttles`)
	c.wantMatches(c.kctl("topic describe orders --json", ""), 1, `"config":\{\}.*"replicas":\[2\].*"endOffset":600`)
	c.wantMatches(c.kafka("kafka-log-dirs --describe --broker-list 2", ""), 1, `"partition":"orders-0","size":[1-9]`)

	c.wantMatches(c.kctl("partition reassign --yes "+back, ""), 1, `^orders +0 +2 +1 `)
}
