//go:build interop

package interop

import "testing"

func TestKafkaFeaturesChangesLevels(t *testing.T) {
	c := start(t)
	wantLevel := func(level string) { c.wantMatches(c.kctl("feature list", ""), 1, `^group.version +`+level+` `) }
	c.wantEqual(c.kafka("kafka-features downgrade --feature group.version=0 --unsafe --dry-run", ""), "group.version can be downgraded to 0.\n")
	wantLevel("1")
	c.wantEqual(c.kafka("kafka-features disable --feature group.version", ""), "group.version was disabled.\n")
	wantLevel("0")
	upgraded, _ := c.tool("", "kafka-features", "--bootstrap-controller", c.BootstrapControllers()[0],
		"upgrade", "--feature", "group.version=1", "--feature", "metadata.version=33")
	c.wantMatches(upgraded, 1, `^group.version was upgraded to 1\.$`)
	wantLevel("1")

	refusal, err := apacheKafka(t).Command(t.Context(), "kafka-features", "--bootstrap-server", c.broker,
		"disable", "--feature", "eligible.leader.replicas.version").CombinedOutput()
	if err == nil {
		t.Errorf("eligible leader replicas were turned off:\n%s", refusal)
	}
	c.wantMatches(string(refusal), 1, `^Could not disable eligible.leader.replicas.version\. .*broker 1 supports only 1`)
}
