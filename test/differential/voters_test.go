//go:build interop

package differential

import "github.com/twmb/franz-go/pkg/kmsg"

func init() {
	scenario("Voters", func(s session) {
		const absent, timeout = 199, 30_000
		directory := [16]byte{1}
		listeners := []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: "absent.invalid", Port: 9093}}
		for _, node := range []int32{1, controller} {
			s := s.on(node)
			for _, version := range s.versions(kmsg.AddRaftVoter) {
				for what, req := range map[string]kmsg.AddRaftVoterRequest{
					"other cluster": {ClusterID: new("other"), VoterID: absent, VoterDirectoryID: directory, Listeners: listeners},
					"no directory":  {VoterID: absent, Listeners: listeners},
					"no listener":   {VoterID: absent, VoterDirectoryID: directory},
					"well formed":   {VoterID: controller, VoterDirectoryID: directory, Listeners: listeners},
				} {
					req.Version, req.TimeoutMillis, req.AckWhenCommitted = version, timeout, true
					ask(s.about(what), &req)
				}
			}
			ask(s.about("other cluster"), &kmsg.RemoveRaftVoterRequest{ClusterID: new("other"), VoterID: absent, VoterDirectoryID: directory})
			ask(s.about("no directory"), &kmsg.RemoveRaftVoterRequest{VoterID: absent})
			ask(s.about("well formed"), &kmsg.RemoveRaftVoterRequest{VoterID: absent, VoterDirectoryID: directory})
			ask(s.about("absent"), &kmsg.UnregisterControllerRequest{ControllerID: absent})
			ask(s.about("active"), &kmsg.UnregisterControllerRequest{ControllerID: controller})
		}
	})
}
