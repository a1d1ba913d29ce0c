package console

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/metadata"
)

var firstID, secondID = metadata.UUID{1}, metadata.UUID{2}

// countsAt has half as many bytes in as out.
func countsAt(started, second int64, id metadata.UUID, in int64) *health.Traffic {
	return &health.Traffic{Started: started, ElapsedMicros: second * 1e6, Topics: []health.TopicBytes{{ID: id, In: in, Out: 2 * in}}}
}

func TestByteRatesAreNeverMadeUp(t *testing.T) {
	steady, busy := countsAt(1, 1, firstID, 100), countsAt(1, 3, firstID, 300)
	empty := func(second, others int64) *health.Traffic {
		return &health.Traffic{Started: 1, ElapsedMicros: second * 1e6, Others: health.TopicBytes{In: others}}
	}
	topics := []*topicLoad{{Topic: Topic{"t", firstID.String(), []Partition{{Replicas: []int32{1, 2}}}}}}
	for name, test := range map[string]struct {
		before, after Traffic
		want          string // Of the topic, and of broker 1.
	}{
		"writes and reads":         {Traffic{1: steady}, Traffic{1: busy}, "{100 200} {100 200}"},
		"two brokers' own clocks":  {Traffic{1: steady, 2: steady}, Traffic{1: busy, 2: countsAt(1, 5, firstID, 300)}, "{150 300} {100 200}"},
		"first sight":              {nil, Traffic{1: busy}, "{NaN NaN} {NaN NaN}"},
		"a restart":                {Traffic{1: steady}, Traffic{1: countsAt(2, 3, firstID, 9000)}, "{NaN NaN} {NaN NaN}"},
		"a silent replica":         {Traffic{1: steady, 2: steady}, Traffic{1: busy, 2: nil}, "{NaN NaN} {100 200}"},
		"a replica just fenced":    {Traffic{1: steady, 2: steady}, Traffic{1: busy}, "{NaN NaN} {100 200}"},
		"silence elsewhere":        {Traffic{1: steady, 3: nil}, Traffic{1: busy, 3: nil}, "{100 200} {100 200}"},
		"a namesake":               {Traffic{1: countsAt(1, 1, secondID, 100)}, Traffic{1: busy}, "{NaN NaN} {NaN NaN}"},
		"a new right":              {Traffic{1: empty(1, 0)}, Traffic{1: busy}, "{NaN NaN} {NaN NaN}"},
		"a new, idle topic":        {Traffic{1: empty(1, 0)}, Traffic{1: countsAt(1, 3, firstID, 0)}, "{0 0} {0 0}"},
		"a count that went back":   {Traffic{1: steady}, Traffic{1: countsAt(1, 3, firstID, 50)}, "{NaN NaN} {NaN NaN}"},
		"past the limit on topics": {Traffic{1: empty(1, 10)}, Traffic{1: empty(3, 50)}, "{NaN NaN} {20 0}"},
	} {
		measured := measureTraffic(test.before, test.after, topics)
		if got := fmt.Sprint(measured.ofTopic("t"), measured.brokers[1]); got != test.want {
			t.Errorf("%s: flows of %s, want %s", name, got, test.want)
		}
	}
}

func TestPagesShowBytesInAndOut(t *testing.T) {
	busy := evenTopic("busy", 1)
	busy.ID = firstID.String()
	f := newFakeCluster(evenTopic("at rest", 1), busy)
	f.traffic = Traffic{1: countsAt(1, 1, firstID, 0)}
	c := sampled(t, f)
	f.traffic = Traffic{1: countsAt(1, 3, firstID, 3<<20)}
	c.traffic.sample(t.Context())
	for _, url := range []string{"/load", "/topics", topicURL("busy")} {
		c.get(t, url, http.StatusOK).want("1.5 MiB", "3 MiB")
	}
	c.get(t, topicURL("at rest"), http.StatusOK).wantNo("MiB")

	f.errs["Traffic"] = fmt.Errorf("no right: %w", ErrDenied)
	c.traffic.sample(t.Context())
	for _, url := range []string{"/load", "/topics", topicURL("busy")} {
		c.get(t, url, http.StatusOK).wantNo("MiB")
	}
}
