package ctl

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/kontikitest"
)

// fillSegments writes records that no codec shrinks to under a third of a segment.
func (u user) fillSegments(topic string, records int) {
	u.Helper()
	for range records {
		var line strings.Builder
		for line.Len() < 700 {
			line.WriteString(rand.Text())
		}
		u.expect("produce "+topic, line.String()+"\n", 0)
	}
}

func TestTiersAndTheirTroublesAreShown(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	c := kontikitest.Start(t, kontikitest.Options{Brokers: 1, Properties: map[string]string{
		"remote.log.storage.system.enable": "true", "kontiki.remote.url": "file://" + store, "log.retention.check.interval.ms": "50",
	}})
	u := newUser(t, c)
	u.expect("topic create plain --partitions 1", "", 0)
	u.expect("cluster health", "", 0, `^Partitions .*\n\n`)

	u.expect("topic create cold --partitions 1 --config remote.storage.enable=true --config local.retention.bytes=1 --config internal.segment.bytes=1024", "", 0)
	u.fillSegments("cold", 6)
	const some = `[1-9]\S* \S*B`
	u.await("topic describe cold", ` END +LOCAL-START +LOCAL +REMOTE +UPLOAD-LAG\n0 +1 +0 +1 +1 +- +0 +6 +[1-5] +`+some+` +`+some+` +0 B$`)
	u.expect("topic describe cold --json", "", 0,
		`"startOffset":0,"endOffset":6,"tiers":\{"localStartOffset":[1-5],"remoteEndOffset":[1-5],"localBytes":[1-9]\d*,"remoteBytes":[1-9]\d*,"lagSegments":0,"lagBytes":0\}`)
	u.expect("topic describe plain", "", 0, ` END\n0 +1 +0 +1 +1 +- +0 +0$`)
	u.expect("topic describe plain --json", "", 0, `"endOffset":0\}\]`)
	u.expect("topic trim cold --to-offset 1", "", 0, `^0 +0 +1 +6 +1$`)
	u.expect("cluster health", "", 0, `^Tiered +1 partition: `+some+` local, `+some+` remote, 0 B to upload$`)
	u.expect("cluster health --json", "", 0, `"tiered":\{"partitions":1,"localBytes":[1-9]`)

	segments, err := filepath.Glob(filepath.Join(store, "*", "*", "0", "*.log"))
	if err != nil || len(segments) == 0 {
		t.Fatalf("the store has no segments: %v", err)
	}
	for _, segment := range segments {
		if err := os.Remove(segment); err != nil {
			t.Fatal(err)
		}
	}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(c.BootstrapServers()...), kgo.ConsumeTopics("cold"))
	if err != nil {
		t.Fatal(err)
	}
	defer consumer.Close()
	u.await("cluster health", `^PROBLEM +Broker 1 found a remote object of 1 partition missing or corrupt.*\n +cold-0 \(.*\.log`)
	u.expect("topic describe cold", "", 0, `^Partition 0 has a remote object that is missing or corrupt: .*\.log`)

	// A file in the folder's place stops even root.
	folder := filepath.Dir(segments[0])
	if err := errors.Join(os.RemoveAll(folder), os.WriteFile(folder, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	u.fillSegments("cold", 3)
	u.await("cluster health", `^PROBLEM +Broker 1 fails to upload or expire the segments of 1 partition, with `+some+` waiting on its disks: \S`)
	u.await("topic describe cold", `^Partition 0 fails to upload or expire segments: \S`)
}
