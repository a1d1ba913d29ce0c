package config

import (
	"maps"
	"slices"
	"testing"
)

// FuzzSettings gives any setting any value. What is accepted must be spelt so that it is accepted again, unchanged.
func FuzzSettings(f *testing.F) {
	names := slices.Concat(slices.Sorted(maps.Keys(nodeSettings)), topicNames(), kafkaGroupNames())
	for i, value := range []string{"1", " -1 ", "TRUE", "compact, delete", "0:1,0:1", "1e-1", "Group.Version=1", "*"} {
		f.Add(uint16(i*len(names)/8), value)
	}
	f.Fuzz(func(t *testing.T, index uint16, value string) {
		name := names[int(index)%len(names)]
		for _, catalog := range []Catalog{OfTopic, OfGroup, OfCluster, OfBroker} {
			stored, err := catalog.Edit(nil, []Edit{{Name: name, Value: value}})
			if err != nil {
				wantLine(t, value, err, "")
				continue
			}
			if again, err := catalog.Edit(nil, []Edit{{Name: name, Value: stored[name]}}); err != nil || !maps.Equal(again, stored) {
				t.Errorf("%q came back as %q, %v", stored, again, err)
			}
		}
		if levels, err := ParseLevels(value); err == nil {
			if again, err := ParseLevels(FormatLevels(levels)); err != nil || !maps.Equal(again, levels) {
				t.Errorf("%v came back as %v, %v", levels, again, err)
			}
		}
		if set := ParseReplicaSet(value); set.Has(Replica{-1, -1}) != (value == everyReplica) {
			t.Errorf("%q was read as %+v", value, set)
		}
	})
}
