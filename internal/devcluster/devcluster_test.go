package devcluster

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/datadir"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWrittenFilesLoadAndOpen(t *testing.T) {
	l := Layout{
		Dir: filepath.Join(t.TempDir(), `a b\ü`), Host: "::1", Controllers: 3, Brokers: 4, BrokerPort: 9092,
		Properties: map[string]string{"num.partitions": "5"},
	}
	nodes, err := l.Write()
	must(t, err)
	must(t, l.Format("id"))
	must(t, l.Format("id"))
	if err := l.Format("other"); err == nil {
		t.Error("it was formatted again for another cluster")
	}
	var got []string
	for _, n := range nodes {
		cfg, err := config.Load(n.ConfigFile, nil, n.Role)
		must(t, err)
		set, err := datadir.Open(cfg, n.Role)
		must(t, err)
		must(t, set.Close())
		got = append(got, n.String()+" "+cfg.Listeners[0].Bind)
		settings := []any{cfg.LogDirs[0], len(cfg.Voters), len(cfg.Warnings), config.NumPartitions.Get(cfg), config.DefaultReplicationFactor.Get(cfg), config.MinInsyncReplicas.Get(cfg)}
		if diff := cmp.Diff([]any{n.DataDir, 3, 0, 5, 3, 2}, settings); diff != "" {
			t.Errorf("%v:\n%s", n, diff)
		}
	}
	want := []string{
		"controller 101 [::1]:21192", "controller 102 [::1]:21193", "controller 103 [::1]:21194",
		"broker 1 [::1]:9092", "broker 2 [::1]:9093", "broker 3 [::1]:9094", "broker 4 [::1]:9095",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestImpossibleLayouts(t *testing.T) {
	dir := t.TempDir()
	for want, l := range map[string]Layout{
		"0 controllers":   {Dir: dir, Brokers: 1},
		"101 brokers":     {Dir: dir, Controllers: 1, Brokers: 101},
		"split at commas": {Dir: dir + "/a,b", Controllers: 1},
	} {
		if _, err := l.Write(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestReservedHostIsHeld(t *testing.T) {
	host, release, err := ReserveHost()
	must(t, err)
	defer release()
	if !net.ParseIP(host).IsLoopback() {
		t.Fatalf("%s is not a loopback address", host)
	}
	if _, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(reservationPort))); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("a second reservation gave %v", err)
	}
}

// shell runs a script that prints "up" when it is ready for signals.
func shell(t *testing.T, script string) *Process {
	n := Node{ID: 1, Role: config.RoleBroker, LogFile: filepath.Join(t.TempDir(), "log")}
	must(t, syscall.Mkfifo(n.LogFile, 0o600))
	output, err := os.OpenFile(n.LogFile, os.O_RDWR, 0)
	must(t, err)
	defer output.Close()
	p, err := StartProcess(n, []string{"sh", "-c", script})
	must(t, err)
	t.Cleanup(p.Kill)
	_, err = output.Read(make([]byte, len("up\n")))
	must(t, err)
	return p
}

func TestStopWakesAFrozenProcess(t *testing.T) {
	p := shell(t, "echo up; exec sleep 600")
	must(t, p.Signal(syscall.SIGSTOP))
	if exit, ok := errors.AsType[*exec.ExitError](p.Stop(t.Context())); !ok || exit.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
		t.Errorf("got %v, want an end by SIGTERM", p.Wait())
	}
}

func TestStopKillsAtTheDeadline(t *testing.T) {
	p := shell(t, "trap '' TERM; echo up; exec sleep 600")
	if group, _ := syscall.Getpgid(p.Pid()); group != p.Pid() {
		t.Errorf("process %d is in group %d", p.Pid(), group)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := p.Stop(ctx); !errors.Is(err, context.Canceled) || !errors.Is(p.Signal(syscall.SIGTERM), os.ErrProcessDone) {
		t.Errorf("got %v", err)
	}
}

func TestMissingProgram(t *testing.T) {
	dir := t.TempDir()
	if _, err := StartProcess(Node{LogFile: dir + "/log"}, []string{dir + "/absent"}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestAwaitBrokersNamesTheMissingOne(t *testing.T) {
	host, release, err := ReserveHost()
	must(t, err)
	defer release()
	bootstrap := Layout{Host: host, Brokers: 1}.Bootstrap()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	if err := AwaitBrokers(ctx, bootstrap, 1); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), bootstrap[0]) {
		t.Errorf("got %v", err)
	}
}
