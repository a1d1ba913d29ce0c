package server

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/metadata"
)

func TestDescribingATopicCostsNoAllocationPerPartition(t *testing.T) {
	id, replicas := metadata.NewUUID(), []metadata.BrokerID{1, 2, 3}
	records := []metadata.Record{metadata.CreateTopic{ID: id, Name: "wide"}}
	for index := range int32(1000) {
		state := metadata.Partition{Replicas: replicas, ISR: replicas[index%3:], Leader: 3}
		records = append(records, metadata.SetPartition{Topic: id, Index: index, State: state})
	}
	img, _, err := metadata.Empty().Apply(records)
	if err != nil {
		t.Fatal(err)
	}
	req := &kmsg.MetadataRequest{Version: 12}
	var topic kmsg.MetadataResponseTopic
	if allocs := testing.AllocsPerRun(1, func() { topic = clusterView{img: img}.topic(nil, img.TopicByID(id), req) }); allocs > 10 {
		t.Errorf("it took %v allocations", allocs)
	}
	all := []int32{1, 2, 3}
	for i, p := range topic.Partitions {
		if !slices.Equal(p.Replicas, all) || !slices.Equal(p.ISR, all[i%3:]) || !slices.Equal(p.OfflineReplicas, all) {
			t.Fatalf("partition %d is %+v", i, p)
		}
	}
}
