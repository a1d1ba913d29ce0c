package ctl

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/metadata"
)

// mostDevNodes of each role is also the default distance between their ports.
const mostDevNodes = 100

// layoutProperties differ from node to node, or tie the nodes together.
var layoutProperties = []string{
	"process.roles", "node.id", "broker.id", "log.dir", "log.dirs", "metadata.log.dir", "listeners", "advertised.listeners",
	"controller.listener.names", "controller.quorum.voters", "controller.quorum.bootstrap.servers",
}

type devFlags struct {
	layout     devcluster.Layout
	properties []string
	console    devConsole
}

func devCommand() *cobra.Command {
	var f devFlags
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a cluster on this machine",
		Long: `Run a cluster on this machine until Ctrl-C, which stops the brokers and then the controllers.

Each node is a kbroker or kcontroller process, found beside kctl or on PATH. With three brokers or more, topics have three
replicas and a minimum ISR of 2. Kill a node to watch failover: kctl says how to start it again, and the rest carry on.
kctl also serves the cluster's console, on loopback alone, and prints its address.

Each node has a folder in --dir with its data, its log, and a properties file that is rewritten at every start. The first
run formats them. Later runs keep the data and the numbers of nodes; they can add brokers, but not controllers.`,
		Example: `  kctl dev
  kctl dev --dir /tmp/small --brokers 1 --controllers 1 --port 19092 --override num.partitions=6`,
		Args: operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.layout.Dir, "dir", "./data", "the `DIR` where the cluster keeps its files")
	flags.IntVar(&f.layout.Brokers, "brokers", 3, "run `N` brokers")
	flags.IntVar(&f.layout.Controllers, "controllers", 3, "run `N` controllers")
	flags.StringVar(&f.layout.Host, "host", "localhost", "the name or `ADDRESS` that the nodes listen on and advertise")
	flags.IntVar(&f.layout.BrokerPort, "port", 9092, "the first broker's `PORT`; the others follow it")
	flags.IntVar(&f.layout.ControllerPort, "controller-port", 0, "the first controller's `PORT` (default --port plus 100)")
	flags.StringArrayVar(&f.properties, "override", nil, "a setting for every node, as `NAME=VALUE`; may be repeated")
	f.console.addFlags(cmd)
	return cmd
}

func (f *devFlags) run(cmd *cobra.Command) error {
	// Ctrl-C also ends the reader of a pipe, and a write to it must not cut the stop short.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	defer signal.Stop(brokenPipes)

	if err := f.complete(cmd); err != nil {
		return err
	}
	clusterID, err := f.identify(cmd)
	if err != nil {
		return err
	}
	programs, err := findPrograms("kcontroller", "kbroker")
	if err != nil {
		return err
	}
	lock, err := lockDevDir(f.layout.Dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := f.layout.Format(clusterID); err != nil {
		return err
	}
	if _, err := f.layout.Write(); err != nil {
		return err
	}
	s := supervisor{layout: f.layout, clusterID: clusterID, programs: programs, console: f.console, out: cmd.OutOrStdout()}
	return s.run(cmd.Context())
}

// complete checks the flags and finishes the layout.
func (f *devFlags) complete(cmd *cobra.Command) (err error) {
	l := &f.layout
	if l.Dir, err = filepath.Abs(l.Dir); err != nil {
		return err
	}
	if err := f.keepCounts(cmd); err != nil {
		return err
	}
	if !cmd.Flags().Changed("controller-port") {
		l.ControllerPort = l.BrokerPort + mostDevNodes
	}
	if err := checkRun("--brokers", l.Brokers, "--port", l.BrokerPort); err != nil {
		return err
	}
	if err := checkRun("--controllers", l.Controllers, "--controller-port", l.ControllerPort); err != nil {
		return err
	}
	if err := f.console.check(); err != nil {
		return err
	}
	if l.BrokerPort < l.ControllerPort+l.Controllers && l.ControllerPort < l.BrokerPort+l.Brokers {
		return fmt.Errorf("the brokers' ports, from %d, overlap the controllers', from %d; move --port or --controller-port", l.BrokerPort, l.ControllerPort)
	}
	overrides, err := parseAssignments("--override", f.properties)
	l.Properties = make(map[string]string)
	for _, o := range overrides {
		if slices.Contains(layoutProperties, o.name) {
			return fmt.Errorf("--override %s: kctl dev sets that for each node; use --dir, --host, --port or the counts", o.name)
		}
		l.Properties[o.name] = o.value
	}
	return err
}

func checkRun(countFlag string, nodes int, portFlag string, port int) error {
	if nodes < 1 || nodes > mostDevNodes {
		return fmt.Errorf("%s %d: want 1 to %d", countFlag, nodes, mostDevNodes)
	}
	if last := math.MaxUint16 - nodes + 1; port < 1 || port > last {
		return fmt.Errorf("%s %d: want 1 to %d", portFlag, port, last)
	}
	return nil
}

// keepCounts holds the layout to the nodes that its directory already has.
// Other voters could outvote the ones that know the data, and a broker that is
// left out takes its replicas with it.
func (f *devFlags) keepCounts(cmd *cobra.Command) error {
	l := &f.layout
	seen, had := make(map[config.Role]int), make(map[config.Role]int)
	for _, n := range (devcluster.Layout{Dir: l.Dir, Controllers: mostDevNodes, Brokers: mostDevNodes}).Nodes() {
		seen[n.Role]++
		if _, err := os.Stat(n.ConfigFile); err == nil {
			had[n.Role] = seen[n.Role]
		}
	}
	controllers, brokers := had[config.RoleController], had[config.RoleBroker]
	if controllers > 0 && !cmd.Flags().Changed("controllers") {
		l.Controllers = controllers
	}
	if brokers > 0 && !cmd.Flags().Changed("brokers") {
		l.Brokers = brokers
	}
	if controllers > 0 && l.Controllers != controllers || l.Brokers < brokers {
		return fmt.Errorf("%s holds a cluster of %s and %s, which can only gain brokers; leave the counts out, or use another --dir",
			l.Dir, count(controllers, "controller"), count(brokers, "broker"))
	}
	return nil
}

// identify checks every node's settings, and returns the cluster ID that is on
// disk or else a new one.
func (f *devFlags) identify(cmd *cobra.Command) (string, error) {
	clusterID := metadata.NewUUID().String()
	warned := make(map[string]bool)
	for _, n := range f.layout.Nodes() {
		cfg, err := n.Config()
		if err != nil {
			return "", err
		}
		for _, warning := range cfg.Warnings {
			if !warned[warning] {
				warned[warning] = true
				cmd.PrintErrln("kctl: warning:", printable(warning))
			}
		}
		for _, dir := range datadir.Inspect(cfg) {
			if dir.Identity != nil {
				clusterID = dir.Identity.ClusterID
			}
		}
	}
	return clusterID, nil
}

// findPrograms prefers those beside kctl, which are of the same build.
func findPrograms(names ...string) (map[string]string, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	paths := make(map[string]string)
	for _, name := range names {
		if paths[name], err = exec.LookPath(filepath.Join(filepath.Dir(self), name)); err == nil {
			continue
		}
		if paths[name], err = exec.LookPath(name); err != nil {
			return nil, fmt.Errorf("cannot find %s in %s or on PATH; `make build` puts %s beside kctl", name, filepath.Dir(self), strings.Join(names, " and "))
		}
	}
	return paths, nil
}

// lockDevDir locks the directory itself, so that a refusal writes nothing.
func lockDevDir(path string) (io.Closer, error) {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return nil, fmt.Errorf("%w; choose another --dir", err)
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --dir", err)
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		dir.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("%s is in use by another `kctl dev`; stop that one, or pass another --dir and --port", path)
		}
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return dir, nil
}
