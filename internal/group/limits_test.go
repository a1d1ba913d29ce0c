package group

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/metadata"
)

func (s *script) want(event, result string) {
	s.t.Helper()
	if got := strings.Join(s.run(event), "; "); got != result {
		s.t.Errorf("%.80s: got %.200q, want %q", event, got, result)
	}
}

func TestLongNamesAreRefused(t *testing.T) {
	withRig(t, map[string]string{"offset.metadata.max.bytes": "100000"}, func(_ *testing.T, r *rig) {
		s, long := newScript(r), strings.Repeat("x", member.MaxTextBytes+1)
		s.want("commit tool group="+long, "tool <- INVALID_GROUP_ID")
		s.want("commit tool note="+long, "tool <- OFFSET_METADATA_TOO_LARGE")
		s.want("join a type="+long, "a <- join INVALID_REQUEST")
		s.want("join b protocols="+long, "b <- join INVALID_REQUEST")
		s.want("join c instance="+long, "c <- join INVALID_REQUEST")
		s.want("list", "<- []")

		// The longest names that are allowed can be loaded again.
		s.run("join d instance=" + long[1:])
		s.run("sync d assign=d:x")
		s.run("elect")
		s.want("heartbeat d", "d <- ok")
	})
}

func TestPendingMembersAreLimited(t *testing.T) {
	withRig(t, nil, func(_ *testing.T, r *rig) {
		s := newScript(r)
		for range 10_000 {
			s.want("join a id=", "a <- join MEMBER_ID_REQUIRED")
		}
		s.want("join a id=", "a <- join COORDINATOR_LOAD_IN_PROGRESS")
		s.run("wait 10s")
		s.want("join a id=", "a <- join MEMBER_ID_REQUIRED")
	})
}

func TestMetadataAndAssignmentsAreLimited(t *testing.T) {
	withRig(t, nil, func(_ *testing.T, r *rig) {
		s := newScript(r)
		s.want("join a v=3 padding=1048576", "a <- join MESSAGE_TOO_LARGE")
		s.run("join a v=3")
		s.want("sync a assign=a:"+strings.Repeat("x", 16<<20+1), "a <- sync MESSAGE_TOO_LARGE")
		for i := range 16 {
			s.want(fmt.Sprint("join v=3 padding=1000000 m", i), "")
		}
		s.want("join b v=3 padding=1000000", "b <- join GROUP_MAX_SIZE_REACHED")
	})
}

// Each record repeats the group's ID, so with a long one few offsets fill a segment.
func TestEveryBatchFitsASmallSegment(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		const segment = 1 << 20
		r.apply(metadata.SetTopicConfig{Topic: r.img.Topic(Topic).ID, Name: "segment.bytes", Value: new(fmt.Sprint(segment))})
		s, group := newScript(r), " group="+strings.Repeat("g", 30_000)
		s.want("commit tool offsets="+strings.Repeat("t/0:1,", 40)+group, "tool <-"+strings.Repeat(" INVALID_COMMIT_OFFSET_SIZE", 40))
		s.want("join a v=3 padding=500000", "a <- join GROUP_MAX_SIZE_REACHED")

		const partitions = 60
		for _, end := range []string{"delete" + group, "wait 200h", "delete-topic wide"} {
			if r.img.Topic("wide") == nil {
				r.createTopic("wide", partitions)
			}
			for i := range partitions {
				s.run(fmt.Sprintf("commit tool offsets=wide/%d:1%s", i, group))
			}
			tombstones := slices.DeleteFunc(append(s.run(end), s.run("wait 1ms")...), func(line string) bool { return !strings.Contains(line, " wide/") })
			if len(tombstones) != partitions {
				t.Errorf("%.20s deleted %d offsets, want %d", end, len(tombstones), partitions)
			}
		}
		for _, b := range r.log.Batches() {
			if len(b) > segment {
				t.Errorf("a batch has %d bytes", len(b))
			}
		}
	})
}

func TestRepeatsDoNotMultiplyAFetch(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		newScript(r).run("commit tool offsets=t/0:5,u/1:6")
		ask := func(topic string, partitions ...int32) kmsg.OffsetFetchRequestGroup {
			return kmsg.OffsetFetchRequestGroup{Group: "g", Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: topic, Partitions: partitions}}}
		}
		resp := answered[*kmsg.OffsetFetchResponse](r, func(c Caller) {
			r.Fetch(c, &kmsg.OffsetFetchRequest{Version: 8, Groups: []kmsg.OffsetFetchRequestGroup{ask("t", 0, 0, 1), ask("t", 0), ask("u", 1)}})
		})
		if got := showOffsets(resp.Groups[0].Topics); len(resp.Groups) != 1 || got != "[t/0:5 t/1:-1 u/1:6]" {
			t.Errorf("%d groups, the first with %s", len(resp.Groups), got)
		}
	})
}
