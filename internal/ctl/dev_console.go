package ctl

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"sync"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/console"
	"github.com/kontiki-log/kontiki/internal/devcluster"
)

// devConsole is the console that kctl dev serves.
type devConsole struct {
	port int
	off  bool
}

func (d *devConsole) addFlags(cmd *cobra.Command) {
	cmd.Flags().IntVar(&d.port, "console-port", consolePort, "the console's `PORT`; a free one is taken if this is busy, or 0")
	cmd.Flags().BoolVar(&d.off, "no-console", false, "do not serve the console")
	demand(cmd, atMostOne, "console-port", "no-console")
}

func (d devConsole) check() error {
	if d.port < 0 || d.port > math.MaxUint16 {
		return fmt.Errorf("--console-port %d: want 0 to %d", d.port, math.MaxUint16)
	}
	return nil
}

// start returns a line for the user. It cannot fail, since the cluster is of use without a console.
func (d devConsole) start(ctx context.Context, layout devcluster.Layout, out io.Writer) (line string, stop func()) {
	if d.off {
		return "", func() {}
	}
	host := "127.0.0.1"
	if net.ParseIP(layout.Host).IsLoopback() { // Clusters on different addresses then each have the port.
		host = layout.Host
	}
	var options console.Options
	var remark string
	listener, err := options.Listen(hostPort(host, d.port))
	if err != nil {
		remark = fmt.Sprintf("It could not have port %d: %s.\n", d.port, plainCause(err))
		listener, err = options.Listen(hostPort(host, 0))
	}
	if err != nil {
		return fmt.Sprintf("There is no console: %v.\n", err), func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := serveConsole(ctx, options, listener, connection{bootstrap: layout.Bootstrap(), timeout: consoleTimeout}); err != nil {
			say(out, "The console has stopped: %v.", err)
		}
	})
	return fmt.Sprintf("Its console is at http://%s/\n%s", listener.Addr(), remark), func() {
		cancel()
		serving.Wait()
	}
}
