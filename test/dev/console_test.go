package dev

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/kctldev"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func awaitConsole(t *testing.T, run *kctldev.Run) (address string) {
	t.Helper()
	address = run.Await(`console is at http://(\S+)/\n`)[1]
	rig.Eventually(t, "the console to show the cluster", func() error {
		resp, err := http.Get("http://" + address + "/")
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if page, err := io.ReadAll(resp.Body); !strings.Contains(string(page), "Healthy") {
			return fmt.Errorf("%s, %w", page, err)
		}
		return nil
	})
	return address
}

func TestTheConsoleTakesAnotherPortIfItsOwnIsBusy(t *testing.T) {
	t.Parallel()
	layout := kctldev.NewLayout(t)
	usual := net.JoinHostPort(layout.Host, "21080")
	args := append([]string{"--console-port", "21080"}, smallest...)
	run := kctldev.Start(t, layout, args...)
	if address := awaitConsole(t, run); address != usual {
		t.Errorf("the console is at %s, want %s", address, usual)
	}
	run.Interrupt()

	taken, err := net.Listen("tcp", usual)
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	run = kctldev.Start(t, layout, args...)
	awaitConsole(t, run)
	run.Await("could not have port 21080: address already in use")
	run.Interrupt()

	if output := kctldev.Start(t, layout, "--no-console").Output(); strings.Contains(output, "http://") {
		t.Errorf("with --no-console, kctl printed:\n%s", output)
	}
}
