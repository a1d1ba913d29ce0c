package config

import (
	"slices"
	"strconv"
	"strings"
)

// The topic settings that say which replicas the rates apply to.
const (
	LeaderThrottledReplicas   = "leader.replication.throttled.replicas"
	FollowerThrottledReplicas = "follower.replication.throttled.replicas"
)

// The throttles on replicas that are catching up (KIP-73).
var (
	LeaderThrottledRate = declare(brokers, "leader.replication.throttled.rate", unlimited, longFrom(0),
		"The bytes a second that a broker sends to followers that are out of sync, over the partitions in "+LeaderThrottledReplicas+".").live().hidden()
	FollowerThrottledRate = declare(brokers, "follower.replication.throttled.rate", unlimited, longFrom(0),
		"The bytes a second that a broker copies while it is out of sync, over the partitions in "+FollowerThrottledReplicas+".").live().hidden()
)

const everyReplica = "*"

// Replica is one broker's copy of one partition of a topic.
type Replica struct{ Partition, Broker int32 }

// ReplicaSet is the value of LeaderThrottledReplicas or FollowerThrottledReplicas. Its zero is empty.
type ReplicaSet struct {
	all    bool
	listed map[Replica]bool
}

// ParseReplicaSet reads a value that the metadata holds.
func ParseReplicaSet(text string) ReplicaSet {
	s := ReplicaSet{all: text == everyReplica}
	for _, item := range splitList(text) {
		if r, ok := parseReplica(item); ok {
			if s.listed == nil {
				s.listed = map[Replica]bool{}
			}
			s.listed[r] = true
		}
	}
	return s
}

// Has reports whether the set names r.
func (s ReplicaSet) Has(r Replica) bool { return s.all || s.listed[r] }

func parseReplica(text string) (Replica, bool) {
	first, second, _ := strings.Cut(text, ":")
	partition, partitionErr := strconv.ParseUint(first, 10, 31)
	broker, brokerErr := strconv.ParseUint(second, 10, 31)
	return Replica{int32(partition), int32(broker)}, partitionErr == nil && brokerErr == nil
}

func replicaList(help string) *declaration {
	k := list("PARTITION:BROKER pairs with commas, as in 0:1,0:2, or * alone for all")
	k.clean = func(text string) (string, bool) {
		var items []string
		seen := map[string]bool{}
		for _, item := range splitList(text) {
			if !seen[item] {
				seen[item], items = true, append(items, item)
			}
		}
		text = strings.Join(items, ",")
		return text, text == everyReplica || !slices.ContainsFunc(items, func(item string) bool { _, ok := parseReplica(item); return !ok })
	}
	return &declaration{syntax: k.orEmpty("for none").syntax, help: help}
}
