//go:build sim

package sim

import (
	"bufio"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"
)

var (
	from        = flag.Uint64("from", 0, "the first seed")
	seeds       = flag.Uint64("seeds", 200, "how many seeds to run")
	replay      = flag.Int64("seed", -1, "run only this seed, and print its trace")
	shards      = flag.Uint64("shards", uint64(runtime.NumCPU()), "how many processes share the seeds")
	failures    = flag.Int("failures", 1, "stop once so many seeds have failed")
	replayEvery = flag.Uint64("replays", 100, "run every so many seeds twice, once with a trace and in another shard's process")
	stride      = flag.Uint64("stride", 0, "be one such process, and run every so many seeds")
)

const (
	// enoughSeeds bring about all that is expected.
	enoughSeeds = 200
)

// expected is what the runs must bring about between them, or they prove little.
var expected = []string{
	"message delayed", "message dropped", "request repeated", "network partition", "pause",
	"kill -9", "power cut", "disk lost", "every broker crashed", "crash at a call to the disk", "clean stop",
	"EIO", "flipped bit made good", "move between disks", "log compacted",
	"proposal lost", "proposal committed late", "metadata snapshot",
	"ISR shrunk", "ISR grown", "partition offline", "move ended",
	"election from the ISR", "election from the ELR", "election of the most complete log",
	"truncation", "log restarted at its leader's start",
	"batch acknowledged", "batch read", "offset listed", "records deleted", "topic deleted",
}

// A report is one line from a shard.
type report struct {
	Seed    uint64
	Again   bool
	Failure string
	Digest  uint32
	Counts  map[string]int
}

func TestSeeds(t *testing.T) {
	switch {
	case *replay >= 0:
		prepare(t)
		r := run(t, uint64(*replay), os.Stdout)
		if t.Logf("digest %08x", r.Digest); r.Failure != "" {
			t.Fatal(r.Failure)
		}
	case *stride > 0:
		prepare(t)
		runShard(t)
	default:
		runAll(t)
	}
}

// prepare gives the runtime what the overlay needs, and checks that it is there.
func prepare(t *testing.T) {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(-1)
	var draws [2]uint64
	for i := range draws {
		synctest.Test(t, func(*testing.T) { draws[i] = rand.Uint64() })
	}
	if draws[0] != draws[1] {
		t.Fatal("this runtime does not repeat itself: use `make sim`")
	}
}

func run(t *testing.T, seed uint64, trace io.Writer) report {
	defer runtime.GC()
	var o outcome
	synctest.Test(t, func(t *testing.T) {
		cryptotest.SetGlobalRandom(t, seed)
		o = simulate(seed, trace)
	})
	return report{Seed: seed, Failure: o.failure, Digest: o.digest, Counts: o.counts}
}

// runShard announces each seed before it runs it, since a panic or a goroutine that never ends takes the process.
func runShard(t *testing.T) {
	out := json.NewEncoder(os.Stdout)
	tell := func(r report) {
		if err := out.Encode(r); err != nil {
			t.Fatal(err)
		}
	}
	for seed, end := *from, *from+*seeds; seed < end; seed += *stride {
		tell(report{Seed: seed})
		tell(run(t, seed, nil))
		if next := seed + 1; next%*replayEvery == 0 && next < end {
			tell(report{Seed: next})
			again := run(t, next, io.Discard)
			again.Again = true
			tell(again)
		}
	}
}

// A tally sums up the shards' reports.
type tally struct {
	t       *testing.T
	began   time.Time
	mu      sync.Mutex
	ran     uint64
	failed  int
	counts  map[string]int
	digests map[uint64]uint32
}

func runAll(t *testing.T) {
	sum := &tally{t: t, began: time.Now(), counts: map[string]int{}, digests: map[uint64]uint32{}}
	var running sync.WaitGroup
	for shard := range min(*shards, *seeds) {
		running.Go(func() { sum.follow(shard) })
	}
	running.Wait()
	for _, kind := range slices.Sorted(maps.Keys(sum.counts)) {
		t.Logf("%12d  %s", sum.counts[kind], kind)
	}
	t.Logf("%d seeds from %d ran in %v, and %d failed", sum.ran, *from, time.Since(sum.began).Round(time.Second), sum.failed)
	kinds := slices.Concat(expected, expectedOfCoordinators)
	if sum.ran >= 10*enoughSeeds {
		kinds = append(kinds, rareOfCoordinators...)
	}
	for _, kind := range kinds {
		if sum.counts[kind] == 0 && sum.ran >= enoughSeeds && sum.failed == 0 {
			t.Errorf("no seed brought about: %s", kind)
		}
	}
}

func (s *tally) follow(shard uint64) {
	cmd := exec.CommandContext(s.t.Context(), os.Args[0], "-test.run=^TestSeeds$",
		fmt.Sprint("-from=", *from+shard), fmt.Sprint("-seeds=", *seeds-shard), fmt.Sprint("-stride=", *shards), fmt.Sprint("-replays=", *replayEvery))
	var rest, stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		s.t.Error(err)
		return
	}
	var last report
	for lines := bufio.NewScanner(out); lines.Scan(); {
		var r report
		if json.Unmarshal(lines.Bytes(), &r) != nil {
			fmt.Fprintln(&rest, lines.Text())
		} else if last = r; r.Counts != nil && !s.add(r) {
			_, _ = cmd.Process.Kill(), cmd.Wait() // There are failures enough.
			return
		}
	}
	if err := cmd.Wait(); err != nil {
		last.Failure = fmt.Sprintf("%v\n%s%.4000s", err, &rest, &stderr)
		s.add(last)
	}
}

// add reports whether to go on.
func (s *tally) add(r report) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if digest, twice := s.digests[r.Seed]; twice && r.Counts != nil {
		if s.counts["seed replayed exactly"]++; digest != r.Digest {
			s.t.Errorf("seed %d ran differently the second time", r.Seed)
		}
	} else if r.Seed%*replayEvery == 0 {
		s.digests[r.Seed] = r.Digest
	}
	if r.Again {
		return true
	}
	for kind, n := range r.Counts {
		s.counts[kind] += n
	}
	if r.Failure != "" {
		s.failed++
		s.t.Errorf("seed %d failed %s\nreplay: make sim SEED=%[1]d", r.Seed, r.Failure)
	}
	if s.ran++; s.ran%5000 == 0 {
		s.t.Logf("%d seeds in %v", s.ran, time.Since(s.began).Round(time.Second))
	}
	return s.failed < *failures
}
