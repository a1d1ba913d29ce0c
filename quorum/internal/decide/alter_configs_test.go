package decide

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/configapi"
	"github.com/kontiki-log/kontiki/metadata"
)

type settings = map[string]string

var clusterDefault = configapi.Resource{Type: configapi.Broker}

func ofTopic(name string) configapi.Resource {
	return configapi.Resource{Type: configapi.Topic, Name: name}
}
func ofBroker(name string) configapi.Resource {
	return configapi.Resource{Type: configapi.Broker, Name: name}
}
func ofGroup(name string) configapi.Resource {
	return configapi.Resource{Type: configapi.Group, Name: name}
}

// changeTo deletes the settings that it gives no value.
func changeTo(r configapi.Resource, values settings) configapi.Change {
	c := configapi.Change{Resource: r}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		e := config.Edit{Name: name, Value: values[name]}
		if e.Value == "" {
			e.Op = kmsg.IncrementalAlterConfigOpDelete
		}
		c.Edits = append(c.Edits, e)
	}
	return c
}

func (c *cluster) alterConfigs(a configapi.Alteration) []error {
	d := AlterConfigs(c.img, c.cfg, a)
	c.commit(d.Records)
	return d.Reply
}

func (c *cluster) set(r configapi.Resource, values settings) error {
	return c.alterConfigs(configapi.Alteration{Changes: []configapi.Change{changeTo(r, values)}})[0]
}

func TestAlterConfigsRefusalsChangeNothing(t *testing.T) {
	c := newCluster(t, nil).start("")
	c.create(withSetting(sized("t", 1, 1), "max.compaction.lag.ms", new("5")))
	for _, test := range []struct {
		resource configapi.Resource
		values   settings
		want     *kerr.Error
		text     string
	}{
		{ofTopic("absent"), nil, kerr.UnknownTopicOrPartition, "'absent' does not exist"},
		{ofTopic("a/b"), nil, kerr.InvalidTopicException, "other than ASCII"},
		{ofTopic("t"), settings{"flush.ms": "1", "retention.ms": "soon"}, kerr.InvalidConfig, `"soon" for retention.ms`},
		{ofTopic("t"), settings{"min.compaction.lag.ms": "6"}, kerr.InvalidConfig, "(6) exceeds max.compaction.lag.ms (5)"},
		{ofGroup("g"), settings{"consumer.session.timeout": "50000"}, kerr.InvalidConfig, "did you mean consumer.session.timeout.ms?"},
		{clusterDefault, settings{"log.retention.ms": "0"}, kerr.InvalidRequest, "every record at once"},
		{clusterDefault, settings{"log.retention.hours": "1"}, kerr.InvalidRequest, "set log.retention.ms instead"},
		{clusterDefault, settings{"log.retention.ms": "1", "min.insync.replicas": ""}, kerr.InvalidConfig, "cannot be removed"},
		{ofBroker("1"), settings{"min.insync.replicas": "2"}, kerr.InvalidConfig, "cannot be changed for one broker"},
		{ofBroker("1"), settings{"unclean.leader.election.enable": "true"}, kerr.InvalidRequest, "set it as a cluster default"},
		{ofBroker("101"), settings{"log.retention.ms": "1"}, kerr.BrokerIDNotRegistered, "no broker has ID 101"},
		{ofBroker("-1"), settings{"log.retention.ms": "1"}, kerr.InvalidRequest, "no broker's ID"},
		{ofBroker("-2"), settings{"log.retention.ms": "1"}, kerr.InvalidRequest, "no broker's ID"},
		{ofBroker("one"), settings{"log.retention.ms": "1"}, kerr.InvalidRequest, "no broker's ID"},
	} {
		before := c.img
		if err := c.set(test.resource, test.values); !errors.Is(err, test.want) || !strings.Contains(err.Error(), test.text) || c.img != before {
			t.Errorf("%v %v: got %v and a change: %v; want %s with %q", test.resource, test.values, err, c.img != before, test.want.Message, test.text)
		}
	}
}

func TestEachResourceChangesByItself(t *testing.T) {
	c := newCluster(t, nil).start("")
	c.create(withSetting(sized("t", 1, 1), "segment.ms", new("5")), sized("u", 1, 1))
	a := configapi.Alteration{ValidateOnly: true, Changes: []configapi.Change{
		changeTo(clusterDefault, settings{"log.cleaner.max.compaction.lag.ms": "5", "min.insync.replicas": "1"}),
		changeTo(ofTopic("u"), settings{"min.compaction.lag.ms": "6"}),
		changeTo(ofTopic("t"), settings{"retention.ms": " +7"}),
		changeTo(ofBroker("1"), settings{"log.roll.ms": "8"}),
		changeTo(ofGroup("g"), settings{"consumer.session.timeout.ms": "9"}),
	}}
	run := func() {
		t.Helper()
		for i, err := range c.alterConfigs(a) {
			if (err != nil) != (i == 1) {
				t.Errorf("change %d: %v", i, err)
			}
		}
	}
	before := c.img
	if run(); c.img != before {
		t.Error("a validation changed the metadata")
	}
	a.ValidateOnly = false
	run()
	got := []settings{c.img.ClusterConfig(), c.img.Topic("u").Config, c.img.Topic("t").Config, c.img.BrokerConfig(1), c.img.GroupConfig("g")}
	want := []settings{
		{"log.cleaner.max.compaction.lag.ms": "5", "min.insync.replicas": "1"}, nil,
		{"retention.ms": "7", "segment.ms": "5"}, {"log.roll.ms": "8"}, {"consumer.session.timeout.ms": "9"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	before = c.img
	if run(); c.img != before {
		t.Error("the same values were written again")
	}
	a.Replaces = true
	if run(); !maps.Equal(c.img.Topic("t").Config, settings{"retention.ms": "7"}) {
		t.Errorf("a replacement left %v", c.img.Topic("t").Config)
	}
}

func TestGroupsWithSettingsAreLimited(t *testing.T) {
	c := newCluster(t, nil)
	const name = "consumer.session.timeout.ms"
	var records []metadata.Record
	for i := range maxConfiguredGroups - 1 {
		records = append(records, metadata.SetGroupConfig{Group: strconv.Itoa(i), Name: name, Value: new("1")})
	}
	c.img, _, _ = c.img.Apply(records)
	var a configapi.Alteration
	for _, group := range []string{"last", "excess", "0"} {
		a.Changes = append(a.Changes, changeTo(ofGroup(group), settings{name: "2"}))
	}
	if got := c.alterConfigs(a); got[0] != nil || !errors.Is(got[1], kerr.PolicyViolation) || got[2] != nil {
		t.Errorf("got %v", got)
	}
}

func TestBrokersLearnTheActiveControllersFile(t *testing.T) {
	c := newCluster(t, nil)
	for _, file := range []settings{{"delete.topic.enable": "false", "num.partitions": "3"}, {"num.partitions": "4"}} {
		c.configure(file)
		c.commit(ShareFile(c.img, c.cfg))
		if got := c.img.BrokerConfig(metadata.ControllerFile); !maps.Equal(got, file) || ShareFile(c.img, c.cfg) != nil {
			t.Errorf("got %v, want %v once", got, file)
		}
	}
}

func TestPolicyLimitsNewTopics(t *testing.T) {
	c := newCluster(t, settings{"kontiki.topic.min.replication.factor": "2", "kontiki.topic.max.partitions": "1"}).start("", "")
	if err := c.set(clusterDefault, settings{"kontiki.topic.max.partitions": "4", "kontiki.topic.name.pattern": `app|app\.\w+`}); err != nil {
		t.Fatal(err)
	}
	for text, topic := range map[string]newTopic{
		"'my.app.a' does not match": sized("my.app.a", 1, 2),
		"'app.a-b' does not match":  sized("app.a-b", 1, 2),
		"'app.a' would have a replication factor of 1, and kontiki.topic.min.replication.factor is 2": sized("app.a", -1, -1),
		"'app.b' would have a replication factor of 1":                                                assigned("app.b", []int32{1}),
		"5 partitions, and kontiki.topic.max.partitions is 4":                                         sized("app.a", 5, 2),
	} {
		result := c.tryCreate(topic)[0]
		wantRefusal(t, result.ErrorCode, result.ErrorMessage, kerr.PolicyViolation, text)
	}
	c.create(sized("app.a", 3, 2), sized("__consumer_offsets", 5, 1))
	grow := func(name string, count int32) kmsg.CreatePartitionsResponseTopic {
		req := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: count}}}
		return CreatePartitions(c.img, c.cfg, req).Reply.Topics[0]
	}
	result := grow("app.a", 5)
	wantRefusal(t, result.ErrorCode, result.ErrorMessage, kerr.PolicyViolation, "5 partitions")
	if within := grow("app.a", 4); within.ErrorCode != 0 {
		t.Errorf("got %+v", within)
	}
}

func TestCreateTopicsChecksSettingsAgainstEachOther(t *testing.T) {
	c := newCluster(t, settings{"log.cleaner.max.compaction.lag.ms": "5"}).start("")
	result := c.tryCreate(withSetting(sized("t", 1, 1), "min.compaction.lag.ms", new("6")))[0]
	wantRefusal(t, result.ErrorCode, result.ErrorMessage, kerr.InvalidConfig, "(6) exceeds max.compaction.lag.ms (5)")
}

func TestOnlyTopicsThatCanBeTieredAre(t *testing.T) {
	const tiered = "remote.storage.enable"
	c := newCluster(t, nil).start("")
	result := c.tryCreate(withSetting(sized("t", 1, 1), tiered, new("true")))[0]
	wantRefusal(t, result.ErrorCode, result.ErrorMessage, kerr.InvalidConfig, "tiered storage is disabled")

	c = newCluster(t, settings{"remote.log.storage.system.enable": "true"}).start("")
	result = c.tryCreate(withSetting(sized("__consumer_offsets", 1, 1), tiered, new("true")))[0]
	wantRefusal(t, result.ErrorCode, result.ErrorMessage, kerr.InvalidConfig, "internal topic")
	c.create(sized("__consumer_offsets", 1, 1), withSetting(sized("compacted", 1, 1), "cleanup.policy", new("compact")))
	for topic, text := range map[string]string{"__consumer_offsets": "internal topic", "compacted": "compacted topic"} {
		if err := c.set(ofTopic(topic), settings{tiered: "true"}); !errors.Is(err, kerr.InvalidConfig) || !strings.Contains(err.Error(), text) {
			t.Errorf("%s: got %v, want %q", topic, err, text)
		}
	}
}

func TestTieringIsTurnedOffOnlyWithConsentToDelete(t *testing.T) {
	const tiered, consent = "remote.storage.enable", "remote.log.delete.on.disable"
	c := newCluster(t, settings{"remote.log.storage.system.enable": "true"}).start("")
	c.create(withSetting(sized("t", 1, 1), tiered, new("true")))
	for what, a := range map[string]configapi.Alteration{
		"set":      {Changes: []configapi.Change{changeTo(ofTopic("t"), settings{tiered: "false"})}},
		"deleted":  {Changes: []configapi.Change{changeTo(ofTopic("t"), settings{tiered: ""})}},
		"replaced": {Changes: []configapi.Change{changeTo(ofTopic("t"), settings{"retention.ms": "5"})}, Replaces: true},
	} {
		before := c.img
		if err := c.alterConfigs(a)[0]; !errors.Is(err, kerr.InvalidConfig) || !strings.Contains(err.Error(), consent) || c.img != before {
			t.Errorf("%s: got %v and a change: %v", what, err, c.img != before)
		}
	}
	if err := c.set(ofTopic("t"), settings{tiered: "", consent: "true"}); err != nil || !maps.Equal(c.img.Topic("t").Config, settings{consent: "true"}) {
		t.Errorf("got %v, and the settings %v", err, c.img.Topic("t").Config)
	}
}
