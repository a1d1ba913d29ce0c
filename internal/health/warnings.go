package health

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
)

func (c *Census) ofRestarts() (findings []Finding) {
	for _, lease := range c.Leases {
		f := Finding{Severity: Warning, Code: "lease-held", Nodes: []metadata.BrokerID{lease.Node}}
		purpose := "a restart"
		f.Remedy = fmt.Sprintf("It ends when the node is back. If the restart is off, run `kctl node abandon %d --yes`.", lease.Node)
		if lease.Maintenance {
			purpose, f.Remedy = "maintenance", fmt.Sprintf("When the work is done, run `kctl node maintenance end %d`.", lease.Node)
		}
		f.What = fmt.Sprintf("Node %d counts as down: %s has held a lease for %s since %s.", lease.Node, lease.Operator, purpose, moment(lease.SinceMillis))
		findings = append(findings, f)
	}
	if c.Roll != nil {
		findings = append(findings, Finding{Severity: Warning, Code: "roll-unfinished",
			What:   fmt.Sprintf("A roll by %s has restarted %s and is not finished.", c.Roll.Operator, count(len(c.Roll.Done), "node")),
			Remedy: "If it has halted, `kctl cluster roll` resumes it."})
	}
	return findings
}

// excuseLeased keeps an operator from starting a node that a roll is about to start, or that another is working on.
func (c *Census) excuseLeased(problems []Finding) {
	hasNoLease := func(id metadata.BrokerID) bool {
		return !slices.ContainsFunc(c.Leases, func(l *metadata.Lease) bool { return l.Node == id })
	}
	for i, p := range problems {
		switch p.Code {
		case "voter-down", "broker-fenced", "broker-stopping", "partitions-under-replicated":
			if len(p.Nodes) > 0 && !slices.ContainsFunc(p.Nodes, hasNoLease) {
				problems[i].Remedy = "Expected during the restart or maintenance of " + named("node", p.Nodes) + ". If that should be over: " + p.Remedy
			}
		}
	}
}

func (c *Census) ofSettings() (findings []Finding) {
	warn := func(code string, s Sample, what, remedy string) {
		if s.Count > 0 {
			findings = append(findings, Finding{Severity: Warning, Code: code, What: what, Remedy: remedy, Count: s.Count, Examples: s.Examples})
		}
	}
	if c.Moving == 0 {
		warn("leftover-throttle", c.Throttled, "Replication is throttled though no move is running, which can keep a replica from catching up.",
			"Run `kctl partition throttle off`.")
	}
	warn("single-replica", c.SingleReplica, count(c.SingleReplica.Count, "topic")+" with a single replica, which a restart takes offline and a failed disk loses.",
		"Add replicas with `kctl partition reassign`, unless the data can be lost.")
	warn("min-isr-above-replicas", c.HighMinISR,
		count(c.HighMinISR.Count, "topic")+" with min.insync.replicas above the number of replicas: writes are acknowledged with fewer copies than it asks.",
		"Add replicas, or lower it with `kctl config set --topic`.")
	return findings
}

func (f Facts) ofFiles() (findings []Finding) {
	var overrides []Override
	nodes := map[Override][]metadata.BrokerID{}
	for _, node := range slices.Concat(f.Brokers, f.Voters) {
		for _, o := range node.Report.Overridden {
			if nodes[o] == nil {
				overrides = append(overrides, o)
			}
			if !slices.Contains(nodes[o], node.ID) {
				nodes[o] = append(nodes[o], node.ID)
			}
		}
	}
	for _, o := range overrides {
		findings = append(findings, Finding{Severity: Warning, Code: "file-setting-overridden", Nodes: nodes[o],
			What:   fmt.Sprintf("%s=%s in the file of %s has no effect: the cluster's default is %s.", o.Name, o.InFile, named("node", nodes[o]), o.By),
			Remedy: "Correct the file, or the default with `kctl config set --cluster`."})
	}
	return findings
}

func moment(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339) }

// count gives "1 topic" or "2 topics".
func count(n int, thing string) string { return strconv.Itoa(n) + " " + plural(n, thing) }

// named gives "broker 1" or "brokers 1, 2".
func named(thing string, ids []metadata.BrokerID) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(int(id))
	}
	return plural(len(ids), thing) + " " + strings.Join(texts, ", ")
}

func plural(n int, thing string) string {
	if n == 1 {
		return thing
	}
	return thing + "s"
}
