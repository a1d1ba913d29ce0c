package configapi_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/configapi"
	"github.com/kontiki-log/kontiki/kontikitest"
)

func TestRefusalsLeaveTheRestOfARequestAlone(t *testing.T) {
	c := start(t, kontikitest.Options{Brokers: 1})
	c.create("t", 1)
	c.create("other", 1)
	for i, test := range []struct {
		change change
		want   *kerr.Error
		text   string
	}{
		{edit(topic("t"), "flush.ms=1", "retension.ms=1"), kerr.InvalidConfig, "did you mean retention.ms?"},
		{edit(topic("t"), "flush.ms=1", "flush.ms=1"), kerr.InvalidRequest, `"flush.ms" appears twice`},
		{edit(topic("t"), "flush.ms"), kerr.InvalidRequest, "is null"},
		{edit(topic("t"), "?flush.ms=1"), kerr.InvalidRequest, "operation 4"},
		{edit(topic("")), kerr.InvalidRequest, "needs a name"},
		{edit(topic("absent")), kerr.UnknownTopicOrPartition, "does not exist"},
		{edit(group("")), kerr.InvalidRequest, "needs a name"},
		{edit(group(strings.Repeat("g", 1025))), kerr.InvalidRequest, "1025 bytes"},
		{edit(group("g"), "consumer.session.timeout.ms=1"), kerr.InvalidConfig, "must be from 45000"},
		{edit(broker("2"), "log.flush.interval.ms=1"), kerr.InvalidRequest, "this is node 1"},
		{edit(broker("1"), "log.flush.interval.ms=1", "log.retention.hours=1"), kerr.InvalidRequest, "set log.retention.ms instead"},
		{edit(broker("1"), "log.flush.interval.ms=1", "log.retention.ms=0"), kerr.InvalidRequest, "every record at once"},
		{edit(clusterDefault, "group.consumer.assignment.interval.ms=15001"), kerr.InvalidRequest, "to 15000"},
		{edit(loggers("1"), "root=ERROR", "kafka.log=INFO"), kerr.InvalidConfig, "network, replication, root, storage"},
		{edit(loggers("1"), "root=ERROR", "storage=LOUD"), kerr.InvalidConfig, "TRACE, DEBUG, INFO, WARN, ERROR, FATAL"},
		{edit(loggers("1"), "root="), kerr.InvalidConfig, "invalid level"},
		{edit(loggers("1"), "!root"), kerr.InvalidRequest, "cannot be removed"},
		{edit(loggers("1"), "+root=INFO"), kerr.InvalidRequest, "use SET"},
		{edit(loggers(""), "root=ERROR"), kerr.InvalidRequest, "this is node 1"},
		{edit(resource{Type: kmsg.ConfigResourceTypeClientMetrics, Name: "m"}), kerr.InvalidRequest, "KIP-714"},
		{edit(resource{Type: 3}), kerr.InvalidRequest, "type 3 is unknown"},
	} {
		results := c.alter(1, test.change, edit(topic("other"), fmt.Sprint("retention.bytes=", i)))
		wantError(t, results[0], test.want, test.text)
		c.await("the other change", func() bool { return c.value(1, topic("other"), "retention.bytes") == fmt.Sprint(i) })
	}
	for _, err := range c.alter(1, edit(topic("t"), "flush.ms=1"), edit(topic("t"))) {
		wantError(t, err, kerr.InvalidRequest, "at most once")
	}
	wantError(t, c.alter(1, slices.Repeat([]change{edit(topic("t"))}, 10_001)...)[0], kerr.PolicyViolation, "the limit is 10000")
	if flush, level := c.describe(1, topic("t"), "flush.ms"), c.value(1, loggers("1"), "root"); flush.Source != kmsg.ConfigSourceDefaultConfig || level != "INFO" {
		t.Errorf("a refused change took effect: flush.ms is from %v, and the log level is %s", flush.Source, level)
	}
}

func TestAlterConfigsReplacesAtEveryVersion(t *testing.T) {
	c := start(t, kontikitest.Options{Brokers: 1})
	c.create("t", 1)
	for version := range int16(3) {
		c.set(1, topic("t"), "cleanup.policy=compact")
		value := fmt.Sprint(1000 + version)
		req := &kmsg.AlterConfigsRequest{Version: version, Resources: []kmsg.AlterConfigsRequestResource{
			{ResourceType: configapi.Broker},
			{ResourceType: configapi.Topic, ResourceName: "t", Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "flush.ms", Value: &value}}},
			{ResourceType: kmsg.ConfigResourceTypeBrokerLogger, ResourceName: "1"},
		}}
		var codes []int16
		for _, r := range c.ask(1, req).(*kmsg.AlterConfigsResponse).Resources {
			codes = append(codes, r.ErrorCode)
		}
		c.await("the new set", func() bool { return c.value(1, topic("t"), "flush.ms") == value })
		if policy := c.value(1, topic("t"), "cleanup.policy"); policy != "delete" || !slices.Equal(codes, []int16{kerr.InvalidConfig.Code, 0, kerr.InvalidRequest.Code}) {
			t.Errorf("v%d: got the codes %v and the policy %s", version, codes, policy)
		}
	}
}

func TestValidationChangesNothing(t *testing.T) {
	c := start(t, kontikitest.Options{Brokers: 1})
	c.create("t", 1)
	req := &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: true, Resources: []change{
		edit(topic("t"), "+cleanup.policy=compact"), edit(loggers("1"), "root=WARN"), edit(topic("absent")),
	}}
	for i, r := range c.ask(1, req).(*kmsg.IncrementalAlterConfigsResponse).Resources {
		if (r.ErrorCode != 0) != (i == 2) {
			t.Errorf("got %+v", r)
		}
	}
	c.set(1, topic("t"), "flush.ms=1") // Whatever came before this has arrived too.
	if policy, level := c.value(1, topic("t"), "cleanup.policy"), c.value(1, loggers("1"), "root"); policy != "delete" || level != "INFO" {
		t.Errorf("the policy is %s and the log level %s", policy, level)
	}
}

func TestListConfigResources(t *testing.T) {
	c := start(t, kontikitest.Options{Brokers: 1})
	c.create("t", 1)
	c.set(1, group("gone"), "consumer.session.timeout.ms=50000")
	c.set(1, group("gone"), "!consumer.session.timeout.ms")
	c.set(1, group("g"), "consumer.session.timeout.ms=50000")
	for want, req := range map[string]*kmsg.ListConfigResourcesRequest{
		"0 32:g 8:1 4:1 2:t": {Version: 1},
		"0 32:g 2:t":         {Version: 1, ResourceTypes: []int8{2, 32, 2, 16}},
		"35":                 {Version: 1, ResourceTypes: []int8{2, 3}},
		"0":                  {Version: 0},
	} {
		resp := c.ask(1, req).(*kmsg.ListConfigResourcesResponse)
		got := fmt.Sprint(resp.ErrorCode)
		for _, r := range resp.ConfigResources {
			got += fmt.Sprintf(" %d:%s", r.Type, r.Name)
		}
		if got != want {
			t.Errorf("%+v: got %q, want %q", req, got, want)
		}
	}
}
