package decide

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// The upgrade types of UpdateFeatures (KIP-778).
const (
	upgrade int8 = 1 + iota
	safeDowngrade
	unsafeDowngrade
)

// maxObjectors is how many nodes a refusal names.
const maxObjectors = 10

// VoterSupport is what every voter has just said it supports: nil if it did not
// answer. An earlier answer would not do, since it may return on another release.
type VoterSupport map[int32]feature.Support

// supporter is one role of a node, and the levels at which it can run.
type supporter struct {
	name    string
	support feature.Support
	stopped bool
}

// supporters lists the registered brokers, live or not, and the voters that answered.
func supporters(img *metadata.Image, voters VoterSupport) (nodes []supporter, silent []int32) {
	for b := range img.Brokers() {
		nodes = append(nodes, supporter{fmt.Sprintf("broker %d", b.ID), b.Features, b.Fenced})
	}
	for _, id := range slices.Sorted(maps.Keys(voters)) {
		if voters[id] == nil {
			silent = append(silent, id)
		} else {
			nodes = append(nodes, supporter{name: fmt.Sprintf("controller %d", id), support: voters[id]})
		}
	}
	return nodes, silent
}

// UpdateFeatures changes all the levels that req names, or none.
func UpdateFeatures(img *metadata.Image, voters VoterSupport, req *kmsg.UpdateFeaturesRequest) (d Decision[*kmsg.UpdateFeaturesResponse]) {
	d.Reply = req.ResponseKind().(*kmsg.UpdateFeaturesResponse)
	nodes, silent := supporters(img, voters)
	// As in Kafka, the last word on a feature counts.
	updates := map[string]kmsg.UpdateFeaturesRequestFeatureUpdate{}
	for _, u := range req.FeatureUpdates {
		updates[u.Feature] = u
	}
	var records []metadata.Record
	for _, name := range slices.Sorted(maps.Keys(updates)) {
		from, to := img.Features()[name], updates[name].MaxVersionLevel
		if err := checkUpdate(name, from, to, upgradeType(req.Version, updates[name]), nodes, silent); err != nil {
			d.Reply.ErrorCode = kerr.InvalidUpdateVersion.Code
			d.Reply.ErrorMessage = new(fmt.Sprintf("The update failed for all features since the following feature had an error: "+
				"Invalid update version %d for feature %.200s. %v", to, name, err))
			return d
		}
		if to != from {
			records = append(records, metadata.SetFeature{Name: name, Level: to})
		}
	}
	for _, u := range req.FeatureUpdates {
		d.Reply.Results = append(d.Reply.Results, kmsg.UpdateFeaturesResponseResult{Feature: u.Feature})
	}
	if !req.ValidateOnly {
		d.Records = records
	}
	return d
}

func upgradeType(version int16, u kmsg.UpdateFeaturesRequestFeatureUpdate) int8 {
	switch {
	case version > 0:
		return u.UpgradeType
	case u.AllowDowngrade:
		return safeDowngrade
	}
	return upgrade
}

// sentence is a refusal that is worded as Kafka's are, for Kafka's tools to print.
func sentence(format string, args ...any) error {
	return errors.New(fmt.Sprintf(format, args...) + ".")
}

func checkUpdate(name string, from, to int16, kind int8, nodes []supporter, silent []int32) error {
	switch {
	case kind < upgrade || kind > unsafeDowngrade:
		return sentence("The controller does not support the given upgrade type")
	case to < 0:
		return sentence("A feature version cannot be less than 0")
	case !slices.ContainsFunc(nodes, func(n supporter) bool { _, known := n.support[name]; return known }):
		return sentence("Feature %.200s not found", name)
	}
	if err := checkSupported(name, to, nodes); err != nil {
		return err
	}
	switch {
	case to < from && kind == upgrade:
		return sentence("Can't downgrade the version of this feature without setting the upgrade type to either safe or unsafe downgrade")
	case to > from && kind != upgrade:
		return sentence("Can't downgrade to a newer version")
	case to < from && !feature.Reversible(name):
		return sentence("Can't downgrade the version of this feature, safely or not: the metadata log may hold entries that need level %d", from)
	case to > from && len(silent) > 0:
		return sentence("Controller %d does not answer, and may not support this level: start it, or remove it from the quorum", silent[0])
	}
	return nil
}

func checkSupported(name string, level int16, nodes []supporter) error {
	var objections []string
	for _, n := range nodes {
		if levels := n.support[name]; !levels.Contains(level) {
			objection := n.name + " supports " + feature.Describe(levels)
			if n.stopped {
				objection += " (it is down: start it, or unregister it with `kctl node remove`)"
			}
			objections = append(objections, objection)
		}
	}
	if len(objections) == 0 {
		return nil
	}
	if more := len(objections) - maxObjectors; more > 0 {
		objections = append(objections[:maxObjectors], fmt.Sprintf("and %d more", more))
	}
	return sentence("Not every node can run at that level: %s", strings.Join(objections, ", "))
}

// DescribeFeatures sets each level beside what the nodes support.
func DescribeFeatures(img *metadata.Image, voters VoterSupport) wire.Features {
	nodes, silent := supporters(img, voters)
	names := slices.Collect(maps.Keys(img.Features()))
	for _, n := range nodes {
		names = slices.AppendSeq(names, maps.Keys(n.support))
	}
	slices.Sort(names)
	reply := wire.Features{Epoch: img.FeaturesEpoch(), SilentControllers: append([]int32{}, silent...)}
	for _, name := range slices.Compact(names) {
		f := wire.Feature{Name: name, Level: img.Features()[name], Max: math.MaxInt16, HeldBackBy: []string{}}
		for _, n := range nodes {
			levels := n.support[name]
			f.Min, f.Max, f.Newest = max(f.Min, levels.Min), min(f.Max, levels.Max), max(f.Newest, levels.Max)
		}
		for _, n := range nodes {
			if n.support[name].Max < f.Newest {
				f.HeldBackBy = append(f.HeldBackBy, n.name)
			}
		}
		reply.Features = append(reply.Features, f)
	}
	return reply
}
