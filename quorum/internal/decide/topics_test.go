package decide

import (
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

func wantRefusal(t *testing.T, code int16, message *string, want *kerr.Error, text string) {
	t.Helper()
	if err := wire.ErrorFor(code, message); code != want.Code || !strings.Contains(err.Error(), text) {
		t.Errorf("got %s (%v), want %s with %q", codeName(code), err, want.Message, text)
	}
}

func withSetting(t newTopic, name string, value *string) newTopic {
	t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value})
	return t
}

func TestCreateTopicsRefusals(t *testing.T) {
	c := newCluster(t, nil).start("", "", "")
	c.create(sized("a.b", 1, 1), sized("c_d", 1, 1))
	c.fence(3)
	manual := func(edit func(*newTopic)) newTopic {
		topic := assigned("t", []int32{1}, []int32{2})
		edit(&topic)
		return topic
	}
	for _, test := range []struct {
		topic newTopic
		want  *kerr.Error
		text  string
	}{
		{sized("", 1, 1), kerr.InvalidTopicException, "empty string"},
		{sized("..", 1, 1), kerr.InvalidTopicException, "'..' is not allowed"},
		{sized("../x", 1, 1), kerr.InvalidTopicException, "other than ASCII"},
		{sized("x\n", 1, 1), kerr.InvalidTopicException, "other than ASCII"},
		{sized("café", 1, 1), kerr.InvalidTopicException, "'café'"},
		{sized(strings.Repeat("x", 250), 1, 1), kerr.InvalidTopicException, "max allowed length 249"},
		{sized("__cluster_metadata", 1, 1), kerr.InvalidRequest, "prohibited"},
		{sized("a.b", 1, 1), kerr.TopicAlreadyExists, "Topic 'a.b' already exists."},
		{sized("a_b", 1, 1), kerr.InvalidTopicException, "collides with existing topic: a.b"},
		{sized("c.d", 1, 1), kerr.InvalidTopicException, "collides with existing topic: c_d"},
		{sized("t", 0, 1), kerr.InvalidPartitions, "non-positive"},
		{sized("t", -2, 1), kerr.InvalidPartitions, "non-positive"},
		{sized("t", 1, 0), kerr.InvalidReplicationFactor, "larger than 0"},
		{sized("t", 1, 4), kerr.InvalidReplicationFactor, "factor of 4 cannot be reached because only 3 broker(s)"},
		{sized("t", 10_001, 1), kerr.PolicyViolation, "10001, and the limit is 10000"},
		{sized("t", math.MaxInt32, 1), kerr.PolicyViolation, "2147483647"},
		{withSetting(sized("t", 1, 1), "retention.ms", nil), kerr.InvalidConfig, "Null value not supported for topic configs: retention.ms"},
		{withSetting(sized("t", 1, 1), "retention.ms", new("soon")), kerr.InvalidConfig, "soon"},
		{withSetting(sized("t", 1, 1), "retentoin.ms", new("1")), kerr.InvalidConfig, "did you mean retention.ms"},
		{assigned("t", []int32{}), kerr.InvalidReplicaAssignment, "empty replica list"},
		{assigned("t", []int32{1, 1}), kerr.InvalidReplicaAssignment, "broker 1 more than once"},
		{assigned("t", []int32{1, 9}), kerr.InvalidReplicaAssignment, "broker 9, but no such broker"},
		{assigned("t", []int32{1, 2}, []int32{1}), kerr.InvalidReplicaAssignment, "not consistent"},
		{assigned("t", []int32{1}, []int32{3}), kerr.InvalidReplicaAssignment, "partition 1 are fenced"},
		{manual(func(t *newTopic) { t.ReplicaAssignment[1].Partition = 2 }), kerr.InvalidReplicaAssignment, "consecutive"},
		{manual(func(t *newTopic) { t.ReplicaAssignment[1].Partition = -1 }), kerr.InvalidReplicaAssignment, "consecutive"},
		{manual(func(t *newTopic) { t.ReplicaAssignment[1].Partition = 0 }), kerr.InvalidReplicaAssignment, "multiple"},
		{manual(func(t *newTopic) { t.NumPartitions = 2 }), kerr.InvalidRequest, "numPartitions"},
		{manual(func(t *newTopic) { t.ReplicationFactor = 1 }), kerr.InvalidRequest, "replication factor"},
	} {
		before := c.img
		result := c.tryCreate(test.topic)[0]
		wantRefusal(t, result.ErrorCode, result.ErrorMessage, test.want, test.text)
		if c.img != before || result.NumPartitions != -1 {
			t.Fatalf("refused %+v, yet changed the image or replied %+v", test.topic, result)
		}
	}
	c.fence(1)
	c.fence(2)
	result := c.tryCreate(sized("t", 1, 1))[0]
	wantRefusal(t, result.ErrorCode, result.ErrorMessage, kerr.InvalidReplicationFactor, "currently fenced")
}

func TestCreateTopicsJudgesEachTopicAlone(t *testing.T) {
	c := newCluster(t, nil).start("")
	longest := strings.Repeat("x", 249)
	r := c.tryCreate(sized("twice", 1, 1), sized("a.b", 1, 1), sized("twice", 2, 1), sized("a_b", 1, 1), sized(longest, 1, 1))
	if len(r) != 4 || r[1].ErrorCode != 0 || r[3].ErrorCode != 0 {
		t.Fatalf("got %+v", r)
	}
	wantRefusal(t, r[0].ErrorCode, r[0].ErrorMessage, kerr.InvalidRequest, "Duplicate topic name.")
	wantRefusal(t, r[2].ErrorCode, r[2].ErrorMessage, kerr.InvalidTopicException, "collides")
	if c.img.Topic("twice") != nil || c.img.Topic("a.b") == nil || c.img.Topic(longest) == nil {
		t.Error("the image does not match the reply")
	}
}

func TestPartitionLimitCoversTheWholeRequest(t *testing.T) {
	c := newCluster(t, nil).start("")
	for _, r := range c.tryCreate(sized("a", 6000, 1), sized("b", -5000, 1), sized("c", 6000, 1)) {
		wantRefusal(t, r.ErrorCode, r.ErrorMessage, kerr.PolicyViolation, "the limit is 10000")
	}
	c.create(sized("a", maxPartitionsPerRequest, 1))
}

func TestCreateTopicsReportsWhatItChose(t *testing.T) {
	c := newCluster(t, map[string]string{"num.partitions": "4", "default.replication.factor": "2", "min.insync.replicas": "2"}).start("", "", "")
	req := &kmsg.CreateTopicsRequest{Version: 7, ValidateOnly: true, Topics: []newTopic{withSetting(sized("t", -1, -1), "retention.ms", new(" 5000 "))}}
	if d := CreateTopics(c.img, c.cfg, req, c.newID); len(d.Records) > 0 || d.Reply.Topics[0].NumPartitions != 4 {
		t.Errorf("validation gave %+v", d)
	}
	r := c.tryCreate(req.Topics...)[0]
	topic := c.img.Topic("t")
	if r.TopicID != topic.ID || r.NumPartitions != 4 || r.ReplicationFactor != 2 || topic.PartitionCount() != 4 || topic.Config["retention.ms"] != "5000" {
		t.Errorf("replied %+v for %+v", r, topic)
	}
	echoed := map[string]string{}
	for _, s := range r.Configs {
		if s.Value != nil {
			echoed[s.Name] = *s.Value + " " + kmsg.ConfigSource(s.Source).String()
		}
	}
	for name, want := range map[string]string{"retention.ms": "5000 DYNAMIC_TOPIC_CONFIG", "min.insync.replicas": "2 DYNAMIC_DEFAULT_BROKER_CONFIG"} {
		if echoed[name] != want {
			t.Errorf("%s is %q, want %q", name, echoed[name], want)
		}
	}
}

func TestCreatePartitions(t *testing.T) {
	c := newCluster(t, nil).start("", "", "")
	c.create(sized("t", 2, 2))
	c.create(sized("__consumer_offsets", 2, 2))
	type asked = kmsg.CreatePartitionsRequestTopic
	on := func(replicas ...int32) []kmsg.CreatePartitionsRequestTopicAssignment {
		return []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: replicas}}
	}
	for _, test := range []struct {
		topics []asked
		want   *kerr.Error
		text   string
	}{
		{[]asked{{Topic: "u", Count: 3}}, kerr.UnknownTopicOrPartition, ""},
		{[]asked{{Topic: "t", Count: 2}}, kerr.InvalidPartitions, "already has 2"},
		{[]asked{{Topic: "t", Count: math.MinInt32}}, kerr.InvalidPartitions, "would not be an increase"},
		{[]asked{{Topic: "__consumer_offsets", Count: 3}}, kerr.InvalidPartitions, "must keep its 2"},
		{[]asked{{Topic: "t", Count: 10_003}}, kerr.PolicyViolation, "10001, and the limit is 10000"},
		{[]asked{{Topic: "t", Count: 3}, {Topic: "t", Count: 4}}, kerr.InvalidRequest, "Duplicate"},
		{[]asked{{Topic: "t", Count: 4, Assignment: on(1, 2)}}, kerr.InvalidReplicaAssignment, "2 additional partition(s), but only 1"},
		{[]asked{{Topic: "t", Count: 3, Assignment: on(1)}}, kerr.InvalidReplicaAssignment, "which have 2 replica(s)"},
	} {
		d := CreatePartitions(c.img, c.cfg, &kmsg.CreatePartitionsRequest{Topics: test.topics})
		wantRefusal(t, d.Reply.Topics[0].ErrorCode, d.Reply.Topics[0].ErrorMessage, test.want, test.text)
		if len(d.Records) > 0 {
			t.Errorf("%+v was refused with records", test.topics)
		}
	}
	req := &kmsg.CreatePartitionsRequest{ValidateOnly: true, Topics: []asked{{Topic: "t", Count: 3, Assignment: on(3, 1)}}}
	if d := CreatePartitions(c.img, c.cfg, req); len(d.Records) > 0 || d.Reply.Topics[0].ErrorCode != 0 {
		t.Errorf("validation gave %+v", d)
	}
	req.ValidateOnly = false
	c.commit(CreatePartitions(c.img, c.cfg, req).Records)
	if p := c.img.Topic("t").Partition(2); p == nil || p.Leader != 3 {
		t.Errorf("the new partition is %+v, want leader 3", p)
	}
}

func TestDeleteTopics(t *testing.T) {
	c := newCluster(t, nil).start("")
	c.create(sized("a", 1, 1), sized("b", 1, 1), sized("c", 1, 1))
	a, b := c.img.Topic("a").ID, c.img.Topic("b").ID
	type refs = []kmsg.DeleteTopicsRequestTopic
	for _, test := range []struct {
		topics refs
		want   *kerr.Error
		text   string
	}{
		{refs{{}}, kerr.InvalidRequest, "Neither"},
		{refs{{Topic: new("a"), TopicID: a}}, kerr.InvalidRequest, "both"},
		{refs{{Topic: new("z")}}, kerr.UnknownTopicOrPartition, ""},
		{refs{{TopicID: c.newID()}}, kerr.UnknownTopicID, ""},
		{refs{{Topic: new("a")}, {Topic: new("a")}}, kerr.InvalidRequest, "Duplicate topic name."},
		{refs{{TopicID: a}, {TopicID: a}}, kerr.InvalidRequest, "Duplicate topic id."},
		{refs{{Topic: new("a")}, {TopicID: a}}, kerr.InvalidRequest, "already supplied"},
	} {
		d := DeleteTopics(c.img, c.cfg, &kmsg.DeleteTopicsRequest{Version: 6, Topics: test.topics})
		wantRefusal(t, d.Reply.Topics[0].ErrorCode, d.Reply.Topics[0].ErrorMessage, test.want, test.text)
		if len(d.Records) > 0 {
			t.Errorf("%+v was refused with records", test.topics)
		}
	}

	d := DeleteTopics(c.img, c.cfg, &kmsg.DeleteTopicsRequest{Version: 6, Topics: refs{{Topic: new("a")}, {TopicID: b}}})
	c.commit(d.Records)
	if r := d.Reply.Topics; r[0].TopicID != a || *r[1].Topic != "b" || !c.img.WasDeleted(a) || !c.img.WasDeleted(b) {
		t.Errorf("replied %+v", r)
	}

	c.configure(map[string]string{"delete.topic.enable": "false"})
	for version, want := range map[int16]*kerr.Error{2: kerr.InvalidRequest, 3: kerr.TopicDeletionDisabled} {
		d := DeleteTopics(c.img, c.cfg, &kmsg.DeleteTopicsRequest{Version: version, TopicNames: []string{"c"}})
		wantRefusal(t, d.Reply.Topics[0].ErrorCode, d.Reply.Topics[0].ErrorMessage, want, "delete.topic.enable=false")
		if len(d.Records) > 0 {
			t.Error("deleted while deletion is disabled")
		}
	}
}
