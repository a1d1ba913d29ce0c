package health

import (
	"fmt"

	"github.com/kontiki-log/kontiki/metadata"
)

func (c *Census) countMoves(img *metadata.Image) {
	for _, b := range c.Brokers {
		if img.Cordoned(b.ID) {
			c.Cordoned = append(c.Cordoned, b.ID)
		}
	}
	if img.Plan().IsRunning() {
		c.Plan = img.Plan()
	}
}

func (c *Census) ofMoves() (findings []Finding) {
	if p := c.Plan; p != nil {
		what := "A rebalance"
		if len(p.Drains) > 0 {
			what = "A drain of " + named("broker", p.Drains)
		}
		findings = append(findings, Finding{Severity: Warning, Code: "plan-running", Nodes: p.Drains,
			What:   fmt.Sprintf("%s by %s has made %d of %s since %s.", what, p.Operator, p.Done.Moves, count(p.Total.Moves, "move"), moment(p.SinceMillis)),
			Remedy: "`kctl cluster plan describe` says what it waits for, and `kctl cluster plan cancel` ends it."})
	}
	if len(c.Cordoned) > 0 {
		findings = append(findings, Finding{Severity: Warning, Code: "broker-cordoned", Nodes: c.Cordoned,
			What:   fmt.Sprintf("A cordon keeps new replicas off %s.", named("broker", c.Cordoned)),
			Remedy: fmt.Sprintf("Once drained and stopped, run `kctl node remove %d --yes`; to keep it, `kctl node uncordon %[1]d`.", c.Cordoned[0])})
	}
	return findings
}
