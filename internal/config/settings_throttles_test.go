package config

import (
	"slices"
	"testing"
)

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

func TestThrottledRateIsDescribedOnlyOnceSet(t *testing.T) {
	var c Config
	c.resolve()
	isRate := func(e Entry) bool { return e.Name == LeaderThrottledRate.Name }
	set := c.WithDynamic(nil, map[string]string{LeaderThrottledRate.Name: "5"})
	if before, after := slices.ContainsFunc(c.DescribeBroker(), isRate), slices.ContainsFunc(set.DescribeBroker(), isRate); before || !after {
		t.Errorf("described before it is set: %v; after: %v", before, after)
	}
}
