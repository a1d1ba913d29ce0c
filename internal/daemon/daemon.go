// Package daemon is what kbroker and kcontroller share: flags, logging, signals, exit codes,
// the collector's pace and the notices to systemd.
//
// The log goes to standard output, as Kafka's does. Standard error gets only the
// one line that says why the process failed. One goroutine runs the node, and the
// main one waits for it or for a second signal. A third gives unused memory back to the kernel.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/logging"
)

// Node is a started broker or controller.
type Node interface {
	Ready() <-chan struct{}
	Done() <-chan struct{}
	Err() error
	Shutdown(context.Context) error
}

// StartFunc starts a node.
type StartFunc func(*config.Config, hclog.Logger) (Node, error)

// Main runs the program of a role, and exits with 0 after a clean stop and otherwise with 1.
// A node that stops with one of the errors in again is started again.
func Main(role config.Role, start StartFunc, again ...error) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	if !signal.Ignored(syscall.SIGHUP) { // Asking for it would undo nohup.
		signal.Notify(signals, syscall.SIGHUP)
	}
	// Losing the reader of the log is no reason to die.
	signal.Ignore(syscall.SIGPIPE)
	manageMemory()
	p := program{role: role, start: start, again: again, kernel: KernelRelease(), stdout: os.Stdout, stderr: os.Stderr, signals: signals}
	os.Exit(p.main(os.Args[1:]))
}

// release is set by the linker in `make dist`.
var release string

// Version is the release, or else the version of the module that this binary was built from.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "(unknown)"
}

type program struct {
	role           config.Role
	start          StartFunc
	again          []error
	kernel         string
	stdout, stderr io.Writer
	signals        <-chan os.Signal
}

func (p program) name() string { return "k" + string(p.role) }

var oneLine = strings.NewReplacer("\n", "; ", "\r", `\r`)

func (p program) main(args []string) (exitCode int) {
	if err := p.run(args); err != nil {
		cause := oneLine.Replace(err.Error())
		fmt.Fprintf(p.stderr, "%s: %s\n", p.name(), cause)
		notify(hclog.NewNullLogger(), "failed: "+cause)
		return 1
	}
	return 0
}

const help = `Usage: %s

Runs a Kontiki %s with the settings in FILE, a Kafka server.properties.
Before the first start: kctl storage format --config FILE --cluster-id ID
SIGTERM or Ctrl-C hands leadership over and stops; a second signal exits at once.

Example:
  k%[2]s /etc/kontiki/%[2]s.properties --override kontiki.log.level=debug

Flags:
%[3]s`

func (p program) run(args []string) error {
	usage := p.name() + " FILE [--override NAME=VALUE]..."
	flags := pflag.NewFlagSet(p.name(), pflag.ContinueOnError)
	overrides := flags.StringArray("override", nil, "a setting that replaces the file's, as `NAME=VALUE`; may be repeated")
	showVersion := flags.Bool("version", false, "print the version and exit")
	showHelp := flags.BoolP("help", "h", false, "print this help and exit")
	switch err := flags.Parse(args); {
	case err != nil:
		cause, _, _ := strings.Cut(err.Error(), "=") // What follows, as in -Dname=value, may be a password.
		return fmt.Errorf("%s; usage: %s", cause, usage)
	case *showHelp:
		fmt.Fprintf(p.stdout, help, usage, p.role, flags.FlagUsages())
		return nil
	case *showVersion:
		fmt.Fprintln(p.stdout, p.name(), Version())
		return nil
	case flags.NArg() == 0:
		return errors.New("no properties file given; usage: " + usage)
	case flags.NArg() > 1:
		return fmt.Errorf("unexpected argument %q; usage: %s", config.NameOnly(flags.Arg(1)), usage)
	}
	cfg, err := config.Load(flags.Arg(0), *overrides, p.role)
	if err != nil {
		return err
	}
	if config.HTTPListenerOf(p.role).Get(cfg) == "" {
		runtime.MemProfileRate = 0 // Nobody could fetch the profile, whose tables take memory.
	}
	return cfg.Conceal(p.supervise(cfg))
}

// supervise stays free to act on a second signal, whatever the node is stuck in.
func (p program) supervise(cfg *config.Config) error {
	stop, result := make(chan os.Signal, 1), make(chan error, 1)
	go func() { result <- p.serve(cfg, stop) }()
	select {
	case err := <-result:
		return err
	case sig := <-p.signals:
		stop <- sig
	}
	select {
	case err := <-result:
		return err
	case <-p.signals:
		return errors.New("exiting at once on a second signal; the next start recovers as after a crash")
	}
}

func (p program) serve(cfg *config.Config, stop chan os.Signal) error {
	log := NewLogger(cfg, p.role, p.stdout)
	notify(log, "reading its data directories")
	node, err := p.startInTime(cfg, log, stop)
	if err != nil {
		return err
	}
	// Only now, so that a start that fails prints nothing but its cause.
	for _, warning := range cfg.Warnings {
		log.Warn(warning)
	}
	if err := CheckKernel(p.kernel); err != nil && p.role == config.RoleBroker {
		log.Warn(err.Error())
	}
	log.Info("started", "version", Version(), "listeners", describeListeners(cfg))
	notify(log, awaited[p.role])
	for ready := node.Ready(); ; {
		select {
		case <-ready:
			log.Info("ready")
			notify(log, "serving on "+describeListeners(cfg), systemd.SdNotifyReady)
			ready = nil
		case <-node.Done():
			if slices.ContainsFunc(p.again, func(again error) bool { return errors.Is(node.Err(), again) }) {
				return p.serve(cfg, stop)
			}
			return node.Err()
		case sig := <-stop:
			log.Info("stopping", "signal", sig.String())
			return shutdown(node, cfg, log)
		}
	}
}

func shutdown(node Node, cfg *config.Config, log hclog.Logger) error {
	handover := config.ShutdownTimeout.Get(cfg)
	notify(log, "handing leadership over and syncing", systemd.SdNotifyStopping, extendTimeout(handover+syncAllowance))
	ctx, cancel := context.WithTimeout(context.Background(), handover)
	defer cancel()
	if err := node.Shutdown(ctx); err != nil {
		return fmt.Errorf("stopping: %w", err)
	}
	log.Info("stopped")
	notify(log, "stopped cleanly")
	return nil
}

// NewLogger returns the logger of a node, named as in "broker-1".
func NewLogger(cfg *config.Config, role config.Role, output io.Writer) hclog.Logger {
	return logging.New(hclog.LoggerOptions{
		Name:   fmt.Sprintf("%s-%d", role, cfg.NodeID),
		Level:  hclog.LevelFromString(config.LogLevel.Get(cfg)),
		Output: output,

		JSONFormat: config.LogFormat.Get(cfg) == "json",
	})
}

func describeListeners(cfg *config.Config) string {
	var items []string
	for _, l := range cfg.Listeners {
		items = append(items, l.Name+"://"+l.Bind)
	}
	return strings.Join(items, ",")
}
