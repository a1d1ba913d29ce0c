package ctl

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/kontikitest"
)

func planOf(entries ...string) string {
	return `{"version":1,"partitions":[` + strings.Join(entries, ",") + "]}"
}

func TestFaultyPlansAreNamed(t *testing.T) {
	const sound = `{"topic":"t","partition":0,"replicas":[1]}`
	for text, want := range map[string]string{
		" \r\n":         "is empty",
		"\xff\xfe{\x00": "UTF-16",
		"\ufeff{\r\n \"partitions\": [\r\n  {\"topic\":\"é\",}\r\n]}": "syntax error at line 3, column 16",
		planOf(sound) + "x":  "syntax error at line 1, column 72",
		`{"partitions":[`:    "unexpected end",
		`[]`:                 "want an object, not this array",
		`{"version":2}`:      "version 2",
		`{"topics":[]}`:      `no "partitions"`,
		planOf(sound, sound): "t-0 is in the plan twice",
		planOf(sound, `{"topic":"t","replicas":[1]}`):                             "entry 2",
		planOf(`{"topic":"t","partition":0,"replicas":[1,null]}`):                 "entry 1",
		planOf(`{"topic":"t","partition":0,"replicas":["1"]}`):                    "line 1, column 69: want a whole number",
		planOf(`{"topic":"t","partition":0,"replicas":[]}`):                       `t-0 has no "replicas"`,
		planOf(`{"topic":"t","partition":0,"replicas":[1,2,1]}`):                  "broker 1 twice",
		planOf(`{"topic":"t","partition":0,"replicas":[1,2],"log_dirs":["any"]}`): `"log_dirs" lists 1`,
	} {
		if _, err := parsePlan([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got error %v, want one with %q", text, err, want)
		}
	}
}

func TestPlanIsReadWhateverItsLayout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []moveTarget
		var entries []string
		for i := range int32(rapid.IntRange(1, 4).Draw(t, "partitions")) {
			replicas := rapid.SliceOfNDistinct(rapid.Int32Min(0), 1, 4, rapid.ID).Draw(t, "replicas")
			want = append(want, moveTarget{topicPartition: topicPartition{"t", i}, replicas: replicas})
			entries = append(entries, fmt.Sprintf(`{"topic":"t","partition":%d,"replicas":[%s]}`, i, idList(replicas)))
		}
		space := rapid.SampledFrom([]string{"", " ", "\n", "\r\n\t"}).Draw(t, "space")
		text := rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "mark") + strings.ReplaceAll(planOf(entries...), ",", ","+space) + space
		if got, err := parsePlan([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q: got %v and error %v", text, got, err)
		}
	})
}

func FuzzParsePlan(f *testing.F) {
	f.Add([]byte(planOf(`{"topic":"t","partition":0,"replicas":[1,2],"log_dirs":["any","any"]}`)))
	f.Fuzz(func(t *testing.T, text []byte) {
		if targets, err := parsePlan(text); (err == nil) && len(targets) == 0 {
			t.Error("a plan without partitions was accepted")
		}
	})
}

func TestMovingPartitions(t *testing.T) {
	t.Parallel()
	// A follower copies one batch at a time.
	u := newUser(t, kontikitest.Start(t, kontikitest.Options{Properties: map[string]string{"replica.fetch.max.bytes": "1"}}))
	u.expect("topic create t --partitions 2 -r 3", "", 0)
	u.expect("partition reassign -t t --replicas 1 --yes", "", 1, "t-0 would go from 3 replicas to 1; pass --change-replication-factor")
	u.expect("partition reassign -t t --replicas 1 --change-replication-factor --yes", "", 0, `^Started 2 moves\.$`)
	for range 3 {
		u.expect("produce t -p 0", "a\n", 0)
		u.expect("produce t -p 1", "b\n", 0)
	}

	sound := `{"topic":"t","partition":0,"replicas":[2],"log_dirs":["any"]}`
	for entry, want := range map[string]string{
		`{"topic":"t","partition":1,"replicas":[9]}`:                     "t-1: broker 9 is not registered; the brokers are 1,2,3",
		`{"topic":"t","partition":2,"replicas":[2]}`:                     "no partition 2",
		`{"topic":"none","partition":0,"replicas":[2]}`:                  `"none"`,
		`{"topic":"t","partition":1,"replicas":[2],"log_dirs":["/new"]}`: `write "any" in place of "/new"`,
	} {
		u.expect("partition reassign - --yes", planOf(sound, entry), 1, want)
	}
	u.expect("partition reassign - --replicas 1", "", 1, "either a FILE, or")
	u.expect("partition reassign -", planOf(sound), 0, `^t +0 +1 +2 +2 +1 +[1-9]\d+ B$`, "Nothing was changed")
	u.expect("partition moves --json", "", 0, `\A\[\]$`)
	u.expect("partition throttle 5", "", 1, "no move is under way")

	u.expect("partition reassign -t t --replicas 2 --throttle 1 --yes --json", "", 0, `"applied":true`)
	u.expect("topic describe t --json", "", 0, `"replicationFactor":1,"config":\{\}`, `"replicas":\[2,1\]`)
	u.expect("topic list", "", 0, `^t +2 +1$`)
	u.expect("partition moves", "", 0, `^t +0 +1 +2 +2 +1 +\d+ B +\d+ B$`, `^t +1 `)
	u.expect("partition cancel -t none --yes", "", 1, `"none"`)
	u.expect("partition cancel --all", "", 0, "pass --yes to cancel 2 moves")
	u.expect("partition cancel -t t:1 --yes", "", 0, `^Cancelled 1 move\.$`)
	u.expect("node remove 2 --yes", "", 1, "broker 2 holds 1 replica.*: t:0$")
	u.expect("node remove 3 --yes", "", 1, "broker 3 is live")
	u.expect("node remove 101 --yes", "", 1, "broker 101 is not registered.*kctl quorum remove")

	u.expect("partition throttle 1MiB", "", 0, "throttled to 1.0 MiB a second")
	u.expect("partition moves --wait", "", 0, "No move is under way")
	u.expect("partition throttle off", "", 0, "not throttled")
	u.expect("topic describe t --json", "", 0, `"config":\{\}`, `"partition":0,"leader":2,[^}]*"replicas":\[2\]`, `"partition":1,"leader":1,[^}]*"replicas":\[1\]`)
	u.expect("consume t -p 0 -e", "", 0, `\Aa\na\na\n`)
}

func TestThrottleIsRemovedFromABrokerThatIsDown(t *testing.T) {
	t.Parallel()
	c := kontikitest.Start(t, kontikitest.Options{Brokers: 2})
	u := newUser(t, c)
	u.expect("config set --broker 2 leader.replication.throttled.rate=1000", "", 0)
	u.expect("topic create t -r 1 --config leader.replication.throttled.replicas=*", "", 0)
	c.StopNode(2)
	health := func() string {
		var report strings.Builder
		u.main(t.Context(), "cluster health --json --timeout 1m", "", &report)
		return report.String()
	}
	if report := health(); !strings.Contains(report, `"examples":["broker 2","topic t"]`) {
		t.Fatalf("no throttle is left over: %s", report)
	}
	u.expect("partition throttle off --timeout 1m", "", 0, "not throttled")
	if report := health(); !strings.Contains(report, "broker-fenced") || strings.Contains(report, "leftover-throttle") {
		t.Errorf("afterwards: %s", report)
	}
}
