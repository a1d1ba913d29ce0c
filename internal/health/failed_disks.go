package health

import (
	"fmt"
	"strings"

	"github.com/kontiki-log/kontiki/metadata"
)

func (c *Census) ofFailedDisks() (findings []Finding) {
	for _, b := range c.Brokers {
		if len(b.OfflineDirs) > 0 {
			findings = append(findings, Finding{Severity: Problem, Code: "log-dir-offline", Nodes: []metadata.BrokerID{b.ID},
				What:   fmt.Sprintf("Broker %d has lost %s, and its replicas there are offline.", b.ID, strings.Join(b.OfflineDirs, ", ")),
				Remedy: "Its log says why. Mount or repair the disk, or replace it and run `kctl storage format --ignore-formatted`; then restart kbroker."})
		}
	}
	return findings
}

func (t *Trouble) diskCause() (cause, remedy string) {
	cause, remedy = "a failed disk on "+named("broker", t.Diskless), "Repair or replace the disk."
	if t.Condition == Offline {
		remedy = "Repair the disk if you can: it may hold records that no other replica has."
	}
	if len(t.Down) > 0 {
		cause, remedy = cause+", "+named("broker", t.Down)+" down", "Bring back "+named("broker", t.Down)+". "+remedy
	}
	return cause, remedy
}
