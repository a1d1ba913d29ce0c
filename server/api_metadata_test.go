package server_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOldAndNewClientsCanNegotiate(t *testing.T) {
	c := oneBroker(t)
	refusal := c.do(&kmsg.ApiVersionsRequest{Version: 99}).(*kmsg.ApiVersionsResponse)
	want(t, "version 99", refusal.ErrorCode, kerr.UnsupportedVersion.Code)
	want(t, "its range", refusal.ApiKeys, []kmsg.ApiVersionsResponseApiKey{{ApiKey: 18, MaxVersion: 5}})
	versions := c.do(&kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "a", ClientSoftwareVersion: "1"}).(*kmsg.ApiVersionsResponse)
	want(t, "Produce", versions.ApiKeys[0], kmsg.ApiVersionsResponseApiKey{MaxVersion: 13})

	c.send(&kmsg.ApiVersionsRequest{}, &kmsg.MetadataRequest{})
	want(t, "ApiVersions v0", c.receive().(*kmsg.ApiVersionsResponse).ErrorCode, 0)
	want(t, "brokers in Metadata v0", len(c.receive().(*kmsg.MetadataResponse).Brokers), 1)
}

func TestMetadataFindsTopics(t *testing.T) {
	c := oneBroker(t)
	c.create("a")
	count := func(version int16, topics []kmsg.MetadataRequestTopic) int {
		return len(c.do(&kmsg.MetadataRequest{Version: version, Topics: topics}).(*kmsg.MetadataResponse).Topics)
	}
	want(t, "v0, empty", count(0, []kmsg.MetadataRequestTopic{}), 1)
	want(t, "v1, null", count(1, nil), 1)
	want(t, "v1, empty", count(1, []kmsg.MetadataRequestTopic{}), 0)

	byID := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{TopicID: c.metadata(12, "a").Topics[0].TopicID}}}
	want(t, "the name of an ID", c.do(byID).(*kmsg.MetadataResponse).Topics[0].Topic, new("a"))

	unknown := c.metadata(12, "b")
	want(t, "an unknown topic", unknown.Topics[0].ErrorCode, kerr.UnknownTopicOrPartition.Code)
	want(t, "the controller", unknown.ControllerID, unknown.Brokers[0].NodeID)
}

func TestTopicsAreCreatedOnFirstUse(t *testing.T) {
	c := oneBroker(t)
	c.metadata(12, "not-allowed")
	want(t, "an invalid name", c.metadata(1, "a b").Topics[0].ErrorCode, kerr.InvalidTopicException.Code)
	c.metadata(1, "old")
	c.do(&kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("new")}}})
	for _, name := range []string{"old", "new"} {
		eventually(t, name+" exists", func() bool { return c.metadata(12, name).Topics[0].ErrorCode == 0 })
	}
	want(t, "topics", len(c.metadata(12).Topics), 2)
}

func TestCreateTopicsNamesTheFault(t *testing.T) {
	c := oneBroker(t)
	want(t, "with defaults", c.tryCreate("a"), 0)
	want(t, "again", c.tryCreate("a"), kerr.TopicAlreadyExists.Code)
	for _, replicas := range [][]int32{{1, 1}, {}, {9}} {
		want(t, fmt.Sprint(replicas), c.tryCreate("b", replicas), kerr.InvalidReplicaAssignment.Code)
	}
}

func TestSettingsThatToolsReadAreDescribed(t *testing.T) {
	c := oneBroker(t)
	c.create("a")
	resp := c.do(&kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "a", ConfigNames: []string{"cleanup.policy"}},
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1", ConfigNames: []string{"default.replication.factor", "auto.create.topics.enable"}},
	}}).(*kmsg.DescribeConfigsResponse)
	got := map[string]string{}
	for _, resource := range resp.Resources {
		for _, entry := range resource.Configs {
			got[entry.Name] = *entry.Value
		}
	}
	want(t, "settings", got, map[string]string{"cleanup.policy": "delete", "default.replication.factor": "1", "auto.create.topics.enable": "true"})
}

func TestDescribeTopicPartitionsPages(t *testing.T) {
	c := oneBroker(t)
	here := []int32{1}
	c.create("b", here, here, here)
	c.create("a", here, here)
	var pages [][]string
	for req := (&kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 2}); len(pages) < 10; {
		resp := c.do(req).(*kmsg.DescribeTopicPartitionsResponse)
		var page []string
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				page = append(page, fmt.Sprint(*topic.Topic, p.Partition))
			}
		}
		if pages = append(pages, page); resp.NextCursor == nil {
			break
		}
		req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: resp.NextCursor.Topic, Partition: resp.NextCursor.Partition}
	}
	want(t, "pages", pages, [][]string{{"a0", "a1"}, {"b0", "b1"}, {"b2"}})
}
