package feature

import (
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

func capped(caps string) (Support, error) {
	cfg, err := config.Parse(map[string]string{
		"process.roles": "controller", "node.id": "101", "controller.quorum.voters": "101@localhost:9093",
		"controller.listener.names": "CONTROLLER", "listeners": "CONTROLLER://localhost:9093", "log.dirs": "/data",
		config.FeatureMaxLevels.Name: caps,
	}, config.RoleController)
	if err != nil {
		return nil, err
	}
	return Supported(cfg)
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func TestCaps(t *testing.T) {
	for caps, most := range map[string]int16{"": 1, "Group.Version = 0 , ,": 0, "group.version=7": 1} {
		if s, err := capped(caps); err != nil || s[Group].Max != most {
			t.Errorf("%q: got %v, %v", caps, s[Group], err)
		}
	}
	for caps, text := range map[string]string{
		"group.versoin=0":                 `there is no feature "group.versoin"`,
		"kontiki.metadata.version=0":      "needs at least 1",
		"group.version":                   "FEATURE=LEVEL",
		"group.version=-1":                "FEATURE=LEVEL",
		"group.version=32768":             "FEATURE=LEVEL",
		"group.version=0,group.version=1": "FEATURE=LEVEL",
	} {
		_, err := capped(caps)
		wantError(t, err, text)
	}
}

func TestLevelsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		levels := rapid.MapOf(rapid.StringMatching(`[a-z][a-z.]{0,9}`), rapid.Int16Min(0)).Draw(t, "levels")
		if got, err := config.ParseLevels(config.FormatLevels(levels)); err != nil || !maps.Equal(got, levels) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

func TestRefusalNamesItsRemedy(t *testing.T) {
	s := Support{Group: {Min: 0, Max: 0}, "old.version": {Min: 2, Max: 3}}
	if err := s.Check(map[string]int16{"old.version": 2}); err != nil {
		t.Error(err)
	}
	wantError(t, s.Check(map[string]int16{Group: 1}), "group.version at level 1, and this node supports only 0: raise or remove the cap")
	wantError(t, s.Check(map[string]int16{"new.version": 1}), "run a newer release")
	wantError(t, s.Check(nil), "old.version at level 0, and this node supports 2 to 3: run the earlier release")
	wantError(t, s.CheckChoice(map[string]int16{"old.version": 1}), "cannot start at level 1")
	wantError(t, s.CheckChoice(map[string]int16{"new.version": 1}), "there is no feature")
}

func TestInitialLevelsSuitEveryVoter(t *testing.T) {
	levels := func(least, most int16) metadata.VersionRange { return metadata.VersionRange{Min: least, Max: most} }
	first := Voter{Supported: Support{"all": levels(0, 3), "new": levels(0, 1), "older": levels(1, 3), "chosen": levels(0, 3), "too old": levels(2, 2)}}
	other := Voter{
		Supported: Support{"all": levels(0, 4), "older": levels(1, 2), "chosen": levels(0, 3), "too old": levels(1, 1), "newer": levels(0, 1)},
		Chosen:    map[string]int16{"chosen": 1},
	}
	want := map[string]int16{"all": 3, "new": 0, "older": 2, "chosen": 1, "too old": 2}
	if got := Initial(first, other); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
