// Chaos runs real nodes and real clients through a seeded schedule of faults, and checks that
// nothing acknowledged was lost. `make chaos` builds what it needs; see docs/chaos.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/kontiki-log/kontiki/test/chaos/internal/faults"
	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
)

type options struct {
	duration   time.Duration
	seed       uint64
	faults     []string
	out        string
	shipped    float64
	properties map[string]string
	secured    bool
	tiered     bool
	judge      bool
}

func main() {
	var o options
	pflag.DurationVar(&o.duration, "duration", 3*time.Minute, "start rounds of faults for this long")
	pflag.Uint64Var(&o.seed, "seed", 0, "decides the schedule; 0 draws one")
	pflag.StringSliceVar(&o.faults, "faults", nil, "use only these `kinds`: "+strings.Join(faults.Names(), ","))
	pflag.StringVar(&o.out, "out", ".cache/chaos/run", "the `directory` for the page, the history and the nodes' logs, in place of an earlier run's")
	pflag.Float64Var(&o.shipped, "shipped", 0.15, "the `share` of a broker's starts that use kbroker itself, whose disk neither hangs nor forgets, and whose store never fails")
	pflag.StringToStringVar(&o.properties, "set", nil, "put `name=value` in every node's file")
	pflag.BoolVar(&o.secured, "secured", false, "use SASL_SSL on every listener, sessions of a few seconds, and ACLs")
	pflag.BoolVar(&o.tiered, "tiered", false, "keep all but the last seconds of each uncompacted topic only in a remote store, which fails too")
	pflag.BoolVar(&o.judge, "judge", false, "run nothing, and check again the history in --out")
	pflag.Parse()
	if err := o.main(); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func (o options) main() (err error) {
	if pflag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", pflag.Arg(0))
	}
	if o.out, err = filepath.Abs(o.out); err != nil {
		return err
	}
	if o.judge {
		h, err := history.Open(filepath.Join(o.out, historyFile))
		if err != nil {
			return err
		}
		return judge(h, o.out)
	}
	if o.seed == 0 {
		o.seed = 1 + rand.Uint64N(1e9)
	}
	schedule, err := faults.NewSchedule(o.seed, o.faults, o.tiered)
	if err != nil {
		return err
	}
	if err := clearOut(o.out); err != nil {
		return err
	}
	// The first signal ends the run after its round, and the second at once.
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(interrupted, stop)
	h, err := (&run{options: o, schedule: schedule, interrupted: interrupted}).do(context.Background())
	if err != nil {
		return err
	}
	if err := errors.Join(h.Save(filepath.Join(o.out, historyFile)), judge(h, o.out)); err != nil {
		return fmt.Errorf("%w; the seed was %d, and the nodes' logs and disks are in %s", err, o.seed, o.out)
	}
	return dropDisks(o.out)
}
