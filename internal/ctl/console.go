package ctl

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/console"
)

const (
	consolePort = 8080
	// consoleTimeout is shorter than a command's, since a silent node holds up each reading for a third of it.
	consoleTimeout = 9 * time.Second
)

type consoleFlags struct {
	conn     connection
	listen   string
	hosts    []string
	password passwordFlags
}

func consoleCommand() *cobra.Command {
	var f consoleFlags
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Serve a web page that shows the cluster",
		Long: `Serve a live web page of the cluster's health, load, groups, topics and records, until Ctrl-C.

The console only reads, and whoever opens it sees all that kctl's credentials may see. So it listens on loopback unless it is
given a password, which browsers then ask for. It speaks plain HTTP: beyond one machine, put a proxy with TLS in front, or
the password and the records cross the network in the clear.

It answers only to localhost, to addresses, to the name in --listen and to those in --allow-host. It may be started before the cluster.`,
		Example: `  kctl console
  kctl console -b b1:9092 --command-config admin.properties --listen 127.0.0.1:8081
  kctl console -b b1:9092 --listen :8080 --password-file console.password --allow-host kafka.example.com`,
		Args: operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	cmd.Flags().StringVar(&f.listen, "listen", hostPort("127.0.0.1", consolePort), "where to serve the page, as `HOST:PORT`")
	cmd.Flags().StringSliceVar(&f.hosts, "allow-host", nil, "other names by which browsers reach the console, as `NAME,...`")
	f.password.addFlags(cmd)
	f.conn.addFlags(cmd, consoleTimeout)
	addControllerConfigFlag(cmd)
	return cmd
}

func (f *consoleFlags) run(cmd *cobra.Command) error {
	options, err := f.options(cmd)
	if err != nil {
		return err
	}
	if f.conn.bootstrap, err = f.conn.check(); err != nil {
		return err
	}
	listener, err := options.Listen(f.listen)
	if errors.Is(err, console.ErrNeedsPassword) {
		return fmt.Errorf("--listen %q: %w; pass --password-file or --password-env", f.listen, err)
	} else if err != nil {
		return fmt.Errorf("--listen %q: %s", f.listen, plainCause(err))
	}
	at := listener.Addr().(*net.TCPAddr)
	if !at.IP.IsLoopback() {
		say(cmd.ErrOrStderr(), "Warning: the console speaks plain HTTP, so its password and its pages need a proxy with TLS in front.")
	}
	host := at.IP.String()
	if at.IP.IsUnspecified() {
		host = "localhost"
	}
	say(cmd.OutOrStdout(), "The console is at http://%s/", hostPort(host, at.Port))
	return serveConsole(cmd.Context(), options, listener, f.conn)
}

var hostName = regexp.MustCompile(`^[\w.-]+$`)

func (f *consoleFlags) options(cmd *cobra.Command) (options console.Options, err error) {
	own, _, err := net.SplitHostPort(f.listen)
	if err != nil {
		return options, fmt.Errorf("--listen %q: want HOST:PORT, as in 127.0.0.1:%d", f.listen, consolePort)
	}
	if own != "" {
		options.Hosts = []string{own}
	}
	for _, name := range f.hosts {
		if !hostName.MatchString(name) {
			return options, fmt.Errorf("--allow-host %q: want a name with no scheme, port or wildcard, as in kafka.example.com", name)
		}
		options.Hosts = append(options.Hosts, name)
	}
	if slices.ContainsFunc([]string{"password-stdin", "password-file", "password-env"}, cmd.Flags().Changed) {
		options.Password, err = f.password.read(cmd)
	}
	return options, err
}

func serveConsole(ctx context.Context, options console.Options, listener net.Listener, conn connection) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return options.Serve(ctx, listener, newConsoleCluster(ctx, conn))
}
