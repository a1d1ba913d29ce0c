//go:build interop

package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func init() {
	scenario("AlterReplicaLogDirs", func(s session) {
		t := s.createTopic("t", [][]int32{{1}, {2}})
		described := ask(s.ignoring("UsableBytes"), &kmsg.DescribeLogDirsRequest{Version: 4, Topics: []kmsg.DescribeLogDirsRequestTopic{}})
		own := described.(*kmsg.DescribeLogDirsResponse).Dirs[0].Dir
		s.run.aliases.inKontiki[alias{chosenByServer["Dir"].kind, own}] = strings.Replace(own, s.kafka.Dir, s.kontiki.Dir, 1)
		for _, version := range s.versions(kmsg.AlterReplicaLogDirs) {
			ask(s, &kmsg.AlterReplicaLogDirsRequest{Version: version})
			for _, dir := range []string{own, "/no/such/directory", "relative"} {
				ask(s, &kmsg.AlterReplicaLogDirsRequest{Version: version, Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{
					Dir: dir,
					Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{
						{Topic: t.name, Partitions: []int32{0, 1, 7, 0}}, {Topic: s.name("absent"), Partitions: []int32{0}},
					},
				}}})
			}
		}
	})
}
