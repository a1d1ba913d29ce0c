package ctl

import (
	"slices"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/kontikitest"
)

// previews has arguments for each command that takes --yes or --dry-run, and whether it then has something to invite.
var previews = map[string]struct {
	arguments string
	invites   bool
}{
	"acl remove":          {"--all", true},
	"cluster rebalance":   {"", true},
	"cluster roll":        {"--abandon", false},
	"config set":          {"-t t retention.ms=1 --dry-run", false},
	"config unset":        {"-t t segment.ms --dry-run", false},
	"feature downgrade":   {"group.version=0", true},
	"feature upgrade":     {"--all --dry-run", false},
	"group delete":        {"g", true},
	"group reset-offsets": {"g -t t --to-earliest", true},
	"metadata confirm":    {"", false},
	"node abandon":        {"101", true},
	"node drain":          {"1", true},
	"partition abandon":   {"-t t", false},
	"partition cancel":    {"--all", false},
	"partition reassign":  {"-t t --replicas 2", true},
	"partition revive":    {"-t t", false},
	"quorum add":          {"101 --dry-run", false},
	"quorum remove":       {"101", true},
	"quota delete":        {"-u ann", true},
	"quota set":           {"-u ann request_percentage=2 --dry-run", false},
	"topic alter":         {"t --partitions 9 --dry-run", false},
	"topic delete":        {"t", true},
	"topic trim":          {"t --to-end", true},
	"user delete":         {"ann", true},
}

// previewedElsewhere need a state that takes a test of its own to reach.
var previewedElsewhere = []string{"cluster plan cancel", "metadata recover", "metadata restore", "node remove", "txn abort"}

func TestPreviewsChangeNothingAndSaySo(t *testing.T) {
	t.Parallel()
	u := newUser(t, kontikitest.Start(t, kontikitest.Options{Brokers: 2, Controllers: 3, Properties: map[string]string{
		"broker.session.timeout.ms": "600000", "offsets.topic.num.partitions": "1", "offsets.topic.replication.factor": "1",
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
	}}))
	const patiently = " --timeout 1m"
	for _, line := range []string{
		"node cordon 2", "topic create t --partitions 2 -r 1 --config segment.ms=3600000", "produce t", "group reset-offsets g -t t --to-latest --yes",
		"acl add --principal User:ann --producer -t t", "quota set -u ann request_percentage=1", "user set ann --password-stdin",
		"node uncordon 2", "node maintenance begin 101",
	} {
		u.expect(line+patiently, "text\n", 0)
	}
	state := func() string {
		var out strings.Builder
		for _, line := range []string{"topic describe t", "group describe g", "acl list", "quota list", "user list", "feature list", "partition moves"} {
			if status, stderr := u.main(t.Context(), line+patiently, "", &out); status != 0 {
				t.Fatalf("kctl %s: %s", line, stderr)
			}
		}
		return out.String()
	}
	before := state()
	for path, cmd := range commands() {
		preview, listed := previews[path]
		if needed := has(cmd, "yes") || has(cmd, "dry-run"); needed != (listed || slices.Contains(previewedElsewhere, path)) {
			t.Errorf("previews should have %s if and only if it takes --yes or --dry-run", path)
		}
		if !listed {
			continue
		}
		want := []string{`\A\{.*"applied":false\b.*\}$`}
		if preview.invites {
			want = append(want, `^Nothing was changed; pass --yes to [a-z].*\.\n\z`)
		}
		u.expect(path+" --json "+preview.arguments+patiently, "", 0, want...)
	}
	if after := state(); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}
