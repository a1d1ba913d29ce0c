//go:build sim

package sim

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
)

const (
	clusterID       = "c2ltdWxhdGVkLWNsdXN0ZQ"
	brokerListener  = "PLAINTEXT"
	firstController = 101
)

// A plan is what a seed settles before the run. Each leaves out some kinds of fault,
// so that the others come thick enough to combine.
type plan struct {
	brokers, replicas, minISR int
	// controllers is how many can lead. The majority that elects them is part of the model.
	controllers int32
	// flushes says that every write is synced, so that a power cut loses nothing.
	flushes bool
	// retains says that retention deletes nothing.
	retains bool
	// reckless allows unclean elections and any loss. The replicas must then only come to be alike.
	reckless bool
	logDirs  []string

	latency    time.Duration
	faultEvery time.Duration
	faults     []fault
	// In a thousand messages, or calls that change a disk:
	delays, drops, repeats, slowWrites int

	file map[string]string
}

func (w *world) drawPlan() {
	p := &w.plan
	p.replicas = oneOf(w, 3, 3, 3, 3, 3, 3, 2, 2, 1, 4)
	p.brokers = max(p.replicas, oneOf(w, 3, 3, 4))
	p.minISR = min(p.replicas, oneOf(w, 2, 2, 2, 2, 2, 2, 1, 3))
	p.controllers = oneOf[int32](w, 1, 1, 2)
	p.flushes, p.retains = w.chance(35), w.chance(80)
	p.reckless, p.logDirs = w.chance(8), logDirs[:oneOf(w, 1, 1, 1, 2)]
	p.latency = oneOf[time.Duration](w, 1, 5, 30) * time.Millisecond
	p.faultEvery = oneOf[time.Duration](w, 300, 700, 1500) * time.Millisecond
	p.delays, p.drops, p.repeats, p.slowWrites = oneOf(w, 0, 5, 30), oneOf(w, 0, 3, 15), oneOf(w, 0, 10, 50), oneOf(w, 0, 10, 100)
	for len(p.faults) == 0 {
		for _, f := range faults {
			for range f.weight * w.rand.IntN(2) {
				p.faults = append(p.faults, f)
			}
		}
	}
	p.file = map[string]string{
		"controller.listener.names": "CONTROLLER",
		"controller.quorum.voters":  []string{1: "101@c101:1", 2: "101@c101:1,102@c102:1"}[p.controllers],

		"default.replication.factor":               fmt.Sprint(p.replicas),
		"offsets.topic.replication.factor":         fmt.Sprint(p.replicas),
		"transaction.state.log.replication.factor": fmt.Sprint(p.replicas),
		"min.insync.replicas":                      fmt.Sprint(p.minISR),
		"transaction.state.log.min.isr":            fmt.Sprint(p.minISR),
		"unclean.leader.election.enable":           fmt.Sprint(p.reckless),
		"auto.leader.rebalance.enable":             oneOf(w, "true", "false"),

		"broker.heartbeat.interval.ms":          "500",
		"broker.session.timeout.ms":             oneOf(w, "1000", "1000", "2000"),
		"replica.lag.time.max.ms":               oneOf(w, "800", "1500", "30000"),
		"replica.fetch.wait.max.ms":             oneOf(w, "300", "700", "700"),
		"replica.socket.timeout.ms":             "2000",
		"replica.fetch.backoff.ms":              "500",
		"kontiki.leader.unreachable.timeout.ms": oneOf(w, "1000", "5000"),
		"replica.fetch.max.bytes":               oneOf(w, "1", "200", "1048576"),
		"num.replica.fetchers":                  oneOf(w, "1", "1", "2"),

		"max.incremental.fetch.session.cache.slots":     oneOf(w, "1000", "1000", "1000", "1"),
		"replica.high.watermark.checkpoint.interval.ms": oneOf(w, "700", "5000"),
		"log.flush.offset.checkpoint.interval.ms":       oneOf(w, "1500", "60000"),
		"log.retention.check.interval.ms":               oneOf(w, "900", "4000"),
		"log.index.interval.bytes":                      oneOf(w, "1", "4096"),
		"log.cleaner.dedupe.buffer.size":                "65536",
		"kontiki.scrub.interval.ms":                     "2000",
		"kontiki.disk.reserve.bytes":                    "0",
	}
	if p.flushes {
		p.file["log.flush.interval.messages"] = "1"
	}
	w.note("%d brokers, %d replicas; of 1000: %d delays, %d drops, %d repeats, %d slow writes; %v",
		p.brokers, p.replicas, p.delays, p.drops, p.repeats, p.slowWrites, p.file)
}

// configure returns the file of one node.
func (w *world) configure(h *host, role config.Role, own map[string]string) *config.Config {
	own["node.id"], own["log.dirs"] = fmt.Sprint(h.id), strings.Join(w.plan.logDirs, ",")
	maps.Copy(own, w.plan.file)
	cfg, err := config.Parse(own, role)
	if err != nil {
		panic(err)
	}
	return cfg
}
