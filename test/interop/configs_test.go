//go:build interop

package interop

import (
	"regexp"
	"testing"
)

// wantSetting requires one line of kafka-configs --describe.
func (c *cluster) wantSetting(description, setting, synonyms string) {
	c.t.Helper()
	c.wantMatches(description, 1, "^"+regexp.QuoteMeta("  "+setting+" sensitive=false synonyms={"+synonyms+"}")+"$")
}

func TestKafkaConfigsOfTopicsAndBrokers(t *testing.T) {
	c := start(t, "--override", "log.segment.bytes=5000000")
	c.kctl("topic create orders --config retention.bytes=1000000", "")
	alter := func(entity, change string) string { return c.kafka("kafka-configs --alter "+entity+" "+change, "") }
	c.wantEqual(alter("--broker-defaults", "--add-config log.segment.bytes=4000000,log.retention.ms=7200000"), "Completed updating default config for brokers in the cluster.\n")
	c.wantEqual(alter("--broker 2", "--add-config log.segment.bytes=3000000"), "Completed updating config for broker 2.\n")
	c.wantEqual(alter("--topic orders", "--add-config cleanup.policy=[compact,delete] --delete-config retention.bytes"), "Completed updating config for topic orders.\n")

	refusal := c.refusal("kafka-configs --alter --topic orders --add-config segment.ms=60000,retention.ms=soon")
	c.atLeast(refusal, 1, `InvalidConfigurationException: (.*soon.*retention\.ms|.*retention\.ms.*soon)`)

	topic := c.kafka("kafka-configs --describe --topic orders --all", "")
	c.wantSetting(topic, "cleanup.policy=compact,delete", "DYNAMIC_TOPIC_CONFIG:cleanup.policy=compact,delete, DEFAULT_CONFIG:log.cleanup.policy=delete")
	c.wantSetting(topic, "retention.bytes=-1", "DEFAULT_CONFIG:log.retention.bytes=-1")
	c.wantMatches(topic, 1, `^  retention.ms=7200000 sensitive=false synonyms=\{DYNAMIC_DEFAULT_BROKER_CONFIG:log.retention.ms=7200000\b`)
	c.wantMatches(topic, 1, `^  segment.ms=604800000 `)

	const sources = "DYNAMIC_BROKER_CONFIG:log.segment.bytes=3000000, DYNAMIC_DEFAULT_BROKER_CONFIG:log.segment.bytes=4000000, " +
		"STATIC_BROKER_CONFIG:log.segment.bytes=5000000, DEFAULT_CONFIG:log.segment.bytes=1073741824"
	broker := c.kafka("kafka-configs --describe --broker 2 --all", "")
	c.wantSetting(broker, "log.segment.bytes=3000000", sources)
	c.wantSetting(broker, "delete.topic.enable=true", "DEFAULT_CONFIG:delete.topic.enable=true")

	// Without a name or --all, it lists what was changed while running, for each broker and for their default.
	changed := c.kafka("kafka-configs --describe --entity-type brokers", "")
	c.wantMatches(changed, 3, `^Dynamic configs for broker [123] are:$`)
	c.wantMatches(changed, 4, `^  \S+=`)
	c.wantSetting(changed, "min.insync.replicas=2", "DYNAMIC_DEFAULT_BROKER_CONFIG:min.insync.replicas=2") // Set with the cluster (KIP-966).
	c.wantSetting(changed, "log.segment.bytes=4000000", "DYNAMIC_DEFAULT_BROKER_CONFIG:log.segment.bytes=4000000")
	c.wantSetting(changed, "log.segment.bytes=3000000", sources)
	c.wantSetting(changed, "log.retention.ms=7200000", "DYNAMIC_DEFAULT_BROKER_CONFIG:log.retention.ms=7200000")
}

func TestKafkaConfigsOfGroups(t *testing.T) {
	c := start(t)
	c.wantEqual(c.kafka("kafka-configs --alter --group readers --add-config consumer.session.timeout.ms=50000", ""), "Completed updating config for group readers.\n")
	// The group has no members, so only ListConfigResources can tell the tool of it.
	groups := c.kafka("kafka-configs --describe --entity-type groups", "")
	c.wantMatches(groups, 1, `^Dynamic configs for group readers are:\n  consumer.session.timeout.ms=50000 sensitive=false synonyms=\{DYNAMIC_GROUP_CONFIG:consumer.session.timeout.ms=50000\b`)
}

func TestKafkaConfigsOfLoggers(t *testing.T) {
	c := start(t)
	c.wantEqual(c.kafka("kafka-configs --alter --broker-logger 2 --add-config root=DEBUG", ""), "Completed updating config for broker-logger 2.\n")
	c.wantSetting(c.kafka("kafka-configs --describe --broker-logger 2", ""), "root=DEBUG", "")
}
