package test

import (
	"net"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestAFormerLeaderNamesTheNewOneAndItsAddress(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 1, rig.Options{Controllers: 1, Properties: unshaken(withoutRebalance())})
	s.operate(0, "node maintenance begin 1")
	rig.Eventually(t, "broker 1 to give way", func() error {
		return s.checkPartitions([]int32{1}, func(p partitionView) bool { return p.Leader == 2 })
	})
	view, err := s.view(1)
	s.must(err)
	topic := view.Topics[0]
	wantHint := func(api string, code int16, want *kerr.Error, leader, epoch int32, host string, port int32) {
		t.Helper()
		address := net.JoinHostPort(host, strconv.Itoa(int(port)))
		if code != want.Code || leader != 2 || epoch != topic.Partitions[0].LeaderEpoch || address != s.Node(2).Address {
			t.Errorf("%s: error %v names leader %d of epoch %d at %s", api, kerr.ErrorForCode(code), leader, epoch, address)
		}
	}

	produce := kmsg.NewPtrProduceRequest()
	produce.Acks, produce.Topics = -1, []kmsg.ProduceRequestTopic{{TopicID: topic.TopicID, Partitions: []kmsg.ProduceRequestTopicPartition{
		{Records: batch.Build(batch.BuildOptions{}, batch.Record{Value: []byte("late")})},
	}}}
	resp, err := s.ask(1, produce)
	s.must(err)
	produced := resp.(*kmsg.ProduceResponse)
	if len(produced.Brokers) != 1 {
		t.Fatalf("Produce gives the addresses %+v", produced.Brokers)
	}
	written, at := produced.Topics[0].Partitions[0], produced.Brokers[0]
	wantHint("Produce", written.ErrorCode, kerr.NotLeaderForPartition, written.CurrentLeader.LeaderID, written.CurrentLeader.LeaderEpoch, at.Host, at.Port)

	from := kmsg.NewFetchRequestTopicPartition()
	from.CurrentLeaderEpoch = 0
	fetch := kmsg.NewPtrFetchRequest()
	fetch.Topics = []kmsg.FetchRequestTopic{{TopicID: topic.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{from}}}
	resp, err = s.ask(1, fetch)
	s.must(err)
	fetched := resp.(*kmsg.FetchResponse)
	if len(fetched.Brokers) != 1 {
		t.Fatalf("Fetch gives the addresses %+v", fetched.Brokers)
	}
	read := fetched.Topics[0].Partitions[0]
	wantHint("Fetch", read.ErrorCode, kerr.FencedLeaderEpoch, read.CurrentLeader.LeaderID, read.CurrentLeader.LeaderEpoch, fetched.Brokers[0].Host, fetched.Brokers[0].Port)
}
