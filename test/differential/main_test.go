//go:build interop

package differential

import (
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

var seed = flag.Uint64("seed", 1, "seed of the random requests")

func TestMain(m *testing.M) { rig.Main(m) }

var scenarios = map[string]func(session){}

// scenario registers a subtest. Scenarios run one at a time, in the order of their names.
func scenario(name string, play func(session)) {
	if scenarios[name] != nil {
		panic("two scenarios are named " + name)
	}
	scenarios[name] = play
}

type apiVersion struct {
	key     kmsg.Key
	version int16
}

// A run is what all scenarios share.
type run struct {
	kafka, kontiki *cluster
	started        time.Time
	aliases        aliases
	advertised     map[kmsg.Key][]int16
	compared       map[apiVersion]int
	occurred       map[string]bool // by the title of a declared difference
}

func TestAgainstKafka(t *testing.T) {
	kafka := startKafka(t, plainClusters)
	if *holdFile != "" {
		hold(t, kafka)
		return
	}
	r := newRun(t, kafka, startKontiki(t, plainClusters))
	passed := 0
	for _, name := range slices.Sorted(maps.Keys(scenarios)) {
		t.Run(name, func(t *testing.T) {
			s := r.newSession(t, name)
			defer s.report()
			scenarios[name](s)
			s.deleteTopics()
			passed++
		})
	}
	if passed == len(scenarios) {
		r.checkComplete(t)
	}
}

func newRun(t *testing.T, kafka, kontiki *cluster) *run {
	r := &run{
		started: time.Now(), kafka: kafka, kontiki: kontiki, aliases: newAliases(),
		advertised: map[kmsg.Key][]int16{}, compared: map[apiVersion]int{}, occurred: map[string]bool{},
	}
	s := r.newSession(t, "")
	resp, err := s.kontiki.exchange(1, kmsg.NewPtrApiVersionsRequest())
	must(t, err)
	for _, api := range resp.(*kmsg.ApiVersionsResponse).ApiKeys {
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			r.advertised[kmsg.Key(api.ApiKey)] = append(r.advertised[kmsg.Key(api.ApiKey)], version)
		}
	}
	s.deleteTopics()
	s.createInternalTopics()
	return r
}

func (r *run) newSession(t *testing.T, name string) session {
	return session{
		t: t, run: r, node: 1, label: name, undeclared: map[string]map[string]string{},
		kafka: newClient(t, r.kafka, devcluster.Admin), kontiki: newClient(t, r.kontiki, devcluster.Admin),
		rand:   rand.New(rand.NewPCG(*seed, uint64(crc32.ChecksumIEEE([]byte(name))))),
		suffix: "-" + strconv.FormatInt(time.Now().UnixMilli()%(36*36*36*36*36), 36),
	}
}

// report shows a few examples of each kind of undeclared difference.
func (s session) report() {
	const examples = 10
	for _, kind := range slices.Sorted(maps.Keys(s.undeclared)) {
		found := slices.Sorted(maps.Values(s.undeclared[kind]))
		s.t.Errorf("%d differences in %s, with -seed %d:\n%s", len(found), kind, *seed, strings.Join(found[:min(examples, len(found))], "\n"))
	}
}

func (r *run) checkComplete(t *testing.T) {
	for _, d := range declared {
		if !r.occurred[d.title] {
			t.Errorf("the declared difference %q no longer occurs: remove it here and from docs/compatibility.md", d.title)
		}
	}
	var missing []string
	total := 0
	for key, versions := range r.advertised {
		for _, version := range versions {
			count := r.compared[apiVersion{key, version}]
			if total += count; count == 0 {
				missing = append(missing, fmt.Sprintf("%s v%d", key.Name(), version))
			}
		}
	}
	if slices.Sort(missing); len(missing) > 0 {
		t.Errorf("Kontiki advertises what no scenario sends: %s", strings.Join(missing, ", "))
	}
	t.Logf("compared the replies to %d requests", total)
}
