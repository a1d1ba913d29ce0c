package ctl

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/kontikitest"
)

// patient is a formatted broker on a sound machine, whose controller has not started.
type patient struct {
	*testing.T
	machine
	nodeFile
	host, dir string
	timeout   time.Duration
}

func newPatient(t *testing.T) *patient {
	host, release, err := devcluster.ReserveHost()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	p := &patient{T: t, host: host, dir: t.TempDir(), timeout: time.Minute, machine: machine{
		kernel:    "6.1.0",
		openFiles: func() (uint64, error) { return 524288, nil },
		disk: func(dir string) (diskFacts, error) {
			return diskFacts{dir, unix.XFS_SUPER_MAGIC, 1 << 40, 1 << 39}, nil
		},
		syncTime: func(string) (time.Duration, error) { return time.Millisecond, nil },
		resolve: func(_ context.Context, host string) ([]netip.Addr, error) {
			if address, err := netip.ParseAddr(host); err == nil {
				return []netip.Addr{address}, nil
			}
			return nil, &net.DNSError{Err: "no such host"}
		},
	}}
	p.path = filepath.Join(p.dir, "node.properties")
	p.must(os.WriteFile(p.path, fmt.Appendf(nil, "process.roles=broker\nnode.id=7\nlisteners=PLAINTEXT://%s:9092\n"+
		"controller.quorum.voters=101@%[1]s:9093\ncontroller.listener.names=CONTROLLER\nlog.dirs=%s/a\n", host, p.dir), 0o644))
	return p
}

func (p *patient) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

// set overrides settings, in which HOST and DIR stand for the test's own.
func (p *patient) set(settings ...string) {
	for _, s := range settings {
		p.overrides = append(p.overrides, strings.NewReplacer("HOST", p.host, "DIR", p.dir).Replace(s))
	}
}

func (p *patient) format(clusterID string) {
	p.Helper()
	cfg, err := config.Load(p.path, p.overrides, config.RoleAny)
	p.must(err)
	_, err = datadir.Format(cfg, clusterID, true)
	p.must(err)
}

func (p *patient) occupy(port int) {
	listener, err := net.Listen("tcp", hostPort(p.host, port))
	p.must(err)
	p.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
}

// expect checks every problem and warning, but for two that any test's directory and absent controller cause.
func (p *patient) expect(want, text string) {
	p.Helper()
	verdict := judge(examine(p.Context(), p.nodeFile, p.machine, p.timeout))
	var got []string
	for _, f := range verdict.Findings {
		if f.What == "" || (f.Remedy == "") != (f.Severity == checkPassed) {
			p.Errorf("a finding lacks its cause or its remedy: %+v", f)
		}
		if f.Severity != checkPassed && f.Code != "temporary-directory" && f.Code != "controller-unreachable" {
			got = append(got, string(f.Severity)+" "+f.Code)
		}
	}
	var report strings.Builder
	p.must(verdict.write(&report))
	if strings.Join(got, ", ") != want || verdict.OK == strings.Contains(want, "problem") || !strings.Contains(report.String(), text) {
		p.Errorf("found %q, want %q and the text %q:\n%s", got, want, text, &report)
	}
}

const (
	doctorsCluster = "q1Sh-9_ISia_zwGINzRvyQ"
	anotherCluster = "MkU3OEVBNTcwNTJENDM2Qg"
)

func onDisk(facts diskFacts) func(*patient) {
	return func(p *patient) { p.disk = func(string) (diskFacts, error) { return facts, nil } }
}

func withSync(took time.Duration, err error) func(*patient) {
	return func(p *patient) { p.syncTime = func(string) (time.Duration, error) { return took, err } }
}

func withSettings(settings ...string) func(*patient) {
	return func(p *patient) { p.set(settings...) }
}

func TestDoctorFindsEachFault(t *testing.T) {
	t.Parallel()
	oneDisk := onDisk(diskFacts{"sda", unix.EXT4_SUPER_MAGIC, 1 << 40, 1 << 39})
	for _, c := range []struct {
		name       string
		fault      func(*patient)
		want, text string
	}{
		{"none", withSettings(), "", "connection refused\n         -> start it, before or after"},
		{"misspelt setting", withSettings("min.insync.replica=2"), "problem settings", "min.insync.replicas"},
		{"ignored setting", withSettings("background.threads=4"), "warning settings", "background.threads"},
		{"two voters", withSettings("controller.quorum.voters=101@HOST:9093,102@HOST:9094"), "warning even-voters", "than 1"},
		{"new directory", withSettings("log.dirs=DIR/a,DIR/b/c d"), "problem unformatted", "/b/c d' --cluster-id " + doctorsCluster + " --ignore-formatted"},
		{"another node's directory", withSettings("node.id=8"), "problem directory", "but node.id is 8\n         -> correct node.id"},
		{"a file for a directory", withSettings("log.dirs=DIR/node.properties"), "problem directory", "not a directory"},
		{"two clusters", func(p *patient) {
			p.set("log.dirs=DIR/b")
			p.format(anotherCluster)
			p.set("log.dirs=DIR/a,DIR/b")
		}, "problem directory", anotherCluster},
		{"one disk twice", func(p *patient) {
			p.set("log.dirs=DIR/a,DIR/b")
			p.format(doctorsCluster)
			oneDisk(p)
		}, "warning shared-device", "both on device sda"},
		{"both roles", func(p *patient) {
			p.set("process.roles=broker,controller", "controller.quorum.voters=7@HOST:9093", "listeners=PLAINTEXT://HOST:9092,CONTROLLER://HOST:9093")
			p.format(doctorsCluster)
			p.occupy(9093)
			oneDisk(p)
		}, "warning shared-device, problem port", "metadata.log.dir"},
		{"read-only", withSync(0, unix.EROFS), "problem unwritable", "read-only file system"},
		{"full", withSync(0, unix.ENOSPC), "problem unwritable", "free some space"},
		{"slow", withSync(time.Second, nil), "warning fsync", "takes 1s"},
		{"tmpfs", onDisk(diskFacts{"0:1", unix.TMPFS_MAGIC, 1 << 40, 1 << 39}), "warning file-system", "at a reboot"},
		{"nearly full", onDisk(diskFacts{"sda", unix.XFS_SUPER_MAGIC, 1 << 40, 1 << 33}), "warning free-space", "8.0 GiB free, of 1.0 TiB"},
		{"within the reserve", onDisk(diskFacts{"sda", unix.XFS_SUPER_MAGIC, 1 << 40, 1 << 20}), "problem disk-full", "the reserve is 128.0 MiB"},
		{"too large a reserve", withSettings("kontiki.disk.reserve.bytes=1099511627776"), "problem disk-full", "the reserve is 1.0 TiB"},
		{"no remote store", func(p *patient) {
			p.set("remote.log.storage.system.enable=true", "kontiki.remote.url=file://DIR/store")
			p.syncTime = func(dir string) (time.Duration, error) {
				_, err := measureSync(dir)
				return 0, err
			}
		}, "problem remote-store", "/store: no such file or directory"},
		{"old kernel", func(p *patient) { p.kernel = "5.4.0" }, "warning kernel", "needs Linux 5.8 or later"},
		{"few files", func(p *patient) { p.openFiles = func() (uint64, error) { return 4096, nil } }, "warning open-files", "only 4096"},
		{"root", func(p *patient) { p.isRoot = true }, "warning root", "sudo -u kontiki"},
		{"port taken", func(p *patient) { p.occupy(9092) }, "problem port", "address already in use"},
		{"HTTP port taken", func(p *patient) {
			p.set("kontiki.http.listener=HOST:9404")
			p.occupy(9404)
		}, "problem port", "change kontiki.http.listener"},
		{"unknown name", withSettings("advertised.listeners=PLAINTEXT://b1.invalid:9092"), "problem advertised-name", "no such host"},
		{"another machine's address", withSettings("advertised.listeners=PLAINTEXT://203.0.113.77:9092"), "warning advertised-name", "not this machine"},
		{"unknown controller", withSettings("controller.quorum.voters=101@c1.invalid:9093"), "problem controller-name", "c1.invalid"},
		{"loopback in a real cluster", func(p *patient) {
			p.set("advertised.listeners=PLAINTEXT://b1.invalid:9092")
			p.resolve = func(_ context.Context, host string) ([]netip.Addr, error) {
				return []netip.Addr{netip.MustParseAddr(map[string]string{"b1.invalid": "127.0.1.1", p.host: "203.0.113.77"}[host])}, nil
			}
		}, "warning advertised-name", "127.0.1.1 here"},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := newPatient(t)
			p.format(doctorsCluster)
			c.fault(p)
			p.expect(c.want, c.text)
		})
	}
}

func TestDoctorDoesNotWaitForADeadMount(t *testing.T) {
	t.Parallel()
	p := newPatient(t)
	p.syncTime = func(string) (time.Duration, error) { <-t.Context().Done(); return 0, unix.EIO }
	found := examine(t.Context(), p.nodeFile, p.machine, 10*time.Millisecond)
	if !slices.ContainsFunc(found, func(f health.Finding) bool { return f.Code == "disk-hangs" && f.Severity == health.Problem }) {
		t.Errorf("found %+v", found)
	}
}

func TestDoctorAsksTheControllers(t *testing.T) {
	t.Parallel()
	c := kontikitest.Start(t, kontikitest.Options{Brokers: 1, Properties: map[string]string{"broker.session.timeout.ms": "600000"}})
	broker, controller := c.BootstrapServers()[0], c.BootstrapControllers()[0]
	state, err := voterStatus(t.Context(), controller)
	if err != nil {
		t.Fatal(err)
	}
	joining := func(clusterID string, settings ...string) *patient {
		p := newPatient(t)
		p.set(append([]string{"controller.quorum.voters=101@" + controller}, settings...)...)
		p.format(clusterID)
		return p
	}
	joining(state.ClusterID).expect("", "controller 101 of cluster "+state.ClusterID+" answers")
	joining(anotherCluster).expect("problem controller-mismatch", "formatted for "+anotherCluster)
	joining(state.ClusterID, "controller.quorum.voters=102@"+controller).expect("problem controller-mismatch", "listed for 102")
	joining(state.ClusterID, "controller.quorum.voters=101@"+broker).expect("problem controller-mismatch", "broker 1 answers")
	joining(state.ClusterID, "node.id=1").expect("problem node-id-in-use", "node 1 is already running")
	joining(state.ClusterID, "node.id=1", "listeners=PLAINTEXT://"+broker).expect("", "broker 1 is already running at "+broker)
}

func TestDoctorOnThisMachineLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	p := newPatient(t)
	run := func(wantStatus, wantEntries int) {
		var stdout, stderr strings.Builder
		status := Main(t.Context(), []string{"doctor", "--config", p.path, "--json", "--timeout=90s"}, nil, &stdout, &stderr)
		var verdict doctorVerdict
		p.must(json.Unmarshal([]byte(stdout.String()), &verdict))
		entries, err := os.ReadDir(p.dir)
		p.must(err)
		if status != wantStatus || verdict.Problems != wantStatus || len(entries) != wantEntries || !strings.Contains(stdout.String(), "B free, of") {
			t.Errorf("status %d, want %d; the directory holds %v\n%s%s", status, wantStatus, entries, &stdout, &stderr)
		}
	}
	run(1, 1)
	p.format(doctorsCluster)
	run(0, 2)
}
