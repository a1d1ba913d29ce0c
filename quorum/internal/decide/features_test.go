package decide

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func newestLevels() map[string]int16 {
	return feature.Initial(feature.Voter{Supported: metadata.SupportedFeatures()})
}

// supportWith is what a release supports that differs from this one in one feature.
func supportWith(name string, least, most int16) feature.Support {
	s := feature.Support(metadata.SupportedFeatures())
	s[name] = metadata.VersionRange{Min: least, Max: most}
	return s
}

func (c *cluster) registerSupporting(id metadata.BrokerID, s feature.Support) error {
	req := c.registration(id)
	req.Features = nil
	for name, r := range s {
		req.Features = append(req.Features, kmsg.BrokerRegistrationRequestFeature{Name: name, MinSupportedVersion: r.Min, MaxSupportedVersion: r.Max})
	}
	return c.register(req, false).Reason
}

func levelRequest(name string, level int16, kind int8) *kmsg.UpdateFeaturesRequest {
	return &kmsg.UpdateFeaturesRequest{Version: 2, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{
		{Feature: name, MaxVersionLevel: level, UpgradeType: kind},
	}}
}

// wantUpdate requires a refusal that has this text and changes nothing, or success if there is no text.
func (c *cluster) wantUpdate(voters VoterSupport, req *kmsg.UpdateFeaturesRequest, refusal string) {
	c.t.Helper()
	d := UpdateFeatures(c.img, voters, req)
	c.commit(d.Records)
	err := wire.ErrorFor(d.Reply.ErrorCode, d.Reply.ErrorMessage)
	if refusal == "" && err == nil {
		return
	}
	if refusal == "" || d.Reply.ErrorCode != kerr.InvalidUpdateVersion.Code || !strings.Contains(err.Error(), refusal) || len(d.Records) > 0 {
		c.t.Fatalf("%+v: got %v and %d records, want %q", req.FeatureUpdates, err, len(d.Records), refusal)
	}
}

func (c *cluster) wantLevel(name string, want int16) {
	c.t.Helper()
	if got := c.img.Features()[name]; got != want {
		c.t.Fatalf("%s is %d, want %d", name, got, want)
	}
}

func TestUpdateFeaturesRefusesWhole(t *testing.T) {
	c, voters := newCluster(t, nil), VoterSupport{101: supportWith("later.version", 0, 1)}
	for _, bad := range []struct {
		req  *kmsg.UpdateFeaturesRequest
		text string
	}{
		{levelRequest("later.version", 1, 0), "does not support the given upgrade type"},
		{levelRequest("later.version", 1, 4), "does not support the given upgrade type"},
		{levelRequest("later.version", -1, safeDowngrade), "cannot be less than 0"},
		{levelRequest("later.version", 2, upgrade), "controller 101 supports 0 to 1"},
		{levelRequest("later.version", 1, unsafeDowngrade), "Can't downgrade to a newer version"},
		{levelRequest("no.version", 0, safeDowngrade), "Feature no.version not found"},
		{levelRequest(feature.KafkaMetadata, 32, unsafeDowngrade), "supports only 33"},
		{levelRequest("eligible.leader.replicas.version", 0, unsafeDowngrade), "supports only 1"},
	} {
		bad.req.FeatureUpdates = append(bad.req.FeatureUpdates, levelRequest(feature.Group, 0, safeDowngrade).FeatureUpdates...)
		c.wantUpdate(voters, bad.req, bad.text)
	}
	c.wantUpdate(voters, levelRequest(feature.Group, 0, upgrade), "without setting the upgrade type")
	c.wantUpdate(VoterSupport{101: supportWith(feature.KafkaMetadata, 32, 33)}, levelRequest(feature.KafkaMetadata, 32, unsafeDowngrade), "safely or not")
	if !maps.Equal(c.img.Features(), newCluster(t, nil).img.Features()) {
		t.Errorf("the levels are now %v", c.img.Features())
	}
}

func TestUpdateFeaturesKindsOfRequest(t *testing.T) {
	c, voters := newCluster(t, nil), VoterSupport{101: metadata.SupportedFeatures()}
	epoch, trial := c.img.FeaturesEpoch(), levelRequest(feature.Group, 0, safeDowngrade)
	trial.ValidateOnly = true
	c.wantUpdate(voters, trial, "")
	c.wantUpdate(voters, levelRequest(feature.Group, 1, upgrade), "")
	if c.img.FeaturesEpoch() != epoch {
		t.Error("a trial or a repeat changed the levels")
	}
	oldest := levelRequest(feature.Group, 0, 0)
	oldest.Version = 0
	c.wantUpdate(voters, oldest, "without setting the upgrade type")
	oldest.FeatureUpdates[0].AllowDowngrade = true
	for _, down := range []*kmsg.UpdateFeaturesRequest{oldest, levelRequest(feature.Group, 0, safeDowngrade), levelRequest(feature.Group, 0, unsafeDowngrade)} {
		c.wantUpdate(voters, down, "")
		c.wantLevel(feature.Group, 0)
		c.wantUpdate(voters, levelRequest(feature.Group, 1, upgrade), "")
		c.wantLevel(feature.Group, 1)
	}
}

func TestLevelRisesOnlyOnceEveryNodeSupportsIt(t *testing.T) {
	const name = "later.version"
	older, newer := feature.Support(metadata.SupportedFeatures()), supportWith(name, 0, 1)
	c, raise := newCluster(t, nil), levelRequest(name, 1, upgrade)
	mustRegister := func(s feature.Support) {
		t.Helper()
		if err := c.registerSupporting(1, s); err != nil {
			t.Fatal(err)
		}
	}
	if err := c.registerSupporting(1, supportWith(name, 1, 2)); err == nil || !strings.Contains(err.Error(), "run the earlier release") {
		t.Errorf("a broker that needs a feature that is off: got %v", err)
	}
	mustRegister(older)
	mixed := VoterSupport{101: newer, 102: older, 103: nil}
	c.wantUpdate(mixed, raise, "broker 1 supports only 0 (it is down: start it, or unregister it with `kctl node remove`), controller 102 supports only 0.")
	state := DescribeFeatures(c.img, mixed)
	f := state.Features[slices.IndexFunc(state.Features, func(f wire.Feature) bool { return f.Name == name })]
	if f.Level != 0 || f.Max != 0 || f.Newest != 1 || !slices.Equal(f.HeldBackBy, []string{"broker 1", "controller 102"}) || !slices.Equal(state.SilentControllers, []int32{103}) {
		t.Errorf("described as %+v, with %v silent", f, state.SilentControllers)
	}

	mustRegister(newer)
	oneSilent := VoterSupport{101: newer, 102: newer, 103: nil}
	c.wantUpdate(oneSilent, raise, "Controller 103 does not answer")
	c.wantUpdate(VoterSupport{101: newer, 102: newer, 103: newer}, raise, "")
	c.wantLevel(name, 1)
	if err := c.registerSupporting(1, older); wire.Code(err) != kerr.UnsupportedVersion.Code {
		t.Errorf("a broker of the older release: got %v", err)
	}
	c.wantUpdate(oneSilent, levelRequest(name, 0, safeDowngrade), "")
	mustRegister(older)
}
