package config

import "testing"

func TestThrottledReplicas(t *testing.T) {
	for text, want := range map[string]string{"": "", " * ": "*", "0:1, 7:2 ,0:1,": "0:1,7:2"} {
		got, err := ValidateTopic(map[string]string{LeaderThrottledReplicas: text})
		if err != nil || got[LeaderThrottledReplicas] != want {
			t.Errorf("%q became %q, with error %v; want %q", text, got[LeaderThrottledReplicas], err, want)
		}
		set := ParseReplicaSet(want)
		if set.Has(Replica{Partition: 7, Broker: 2}) != (want != "") || set.Has(Replica{Partition: 2, Broker: 7}) != (want == "*") {
			t.Errorf("%q is read as %+v", want, set)
		}
	}
	for _, text := range []string{"0", "0:", ":1", "0:1:2", "-1:1", "*,0:1", "0:*", "0:2147483648"} {
		if _, err := ValidateTopic(map[string]string{FollowerThrottledReplicas: text}); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
