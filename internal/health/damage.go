package health

import (
	"fmt"
	"slices"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// damageExamples bounds the ranges of each kind that a broker reports.
const damageExamples = 20

// Damage is the ranges of a broker's logs that cannot be read, of one kind.
type Damage struct {
	// Lost says that every other replica has answered, and lacks them too.
	Lost     bool                `cbor:"1,keyasint,omitempty"`
	Count    int                 `cbor:"2,keyasint"`
	Examples []wire.DamagedRange `cbor:"3,keyasint"`
}

func summarise(ranges []wire.DamagedRange) (kinds []Damage) {
	for _, lost := range []bool{true, false} {
		these := slices.DeleteFunc(slices.Clone(ranges), func(r wire.DamagedRange) bool { return r.Lost() != lost })
		if len(these) > 0 {
			kinds = append(kinds, Damage{lost, len(these), these[:min(len(these), damageExamples)]})
		}
	}
	return kinds
}

func (f Facts) ofDamage() (findings []Finding) {
	for _, b := range f.Brokers {
		for _, d := range b.Report.Damage {
			findings = append(findings, d.finding(b.ID))
		}
	}
	return findings
}

func (d Damage) finding(broker metadata.BrokerID) Finding {
	found := Finding{Severity: Problem, Code: "records-damaged", Nodes: []metadata.BrokerID{broker}, Count: d.Count,
		What:   fmt.Sprintf("Broker %d has %s of damaged records, which it does not serve until another replica has supplied them.", broker, count(d.Count, "range")),
		Remedy: "Wait, and have its disk checked."}
	var silent []metadata.BrokerID
	for _, r := range d.Examples {
		found.Examples = append(found.Examples, r.String())
		for _, id := range r.Silent {
			silent = append(silent, metadata.BrokerID(id))
		}
	}
	slices.Sort(silent)
	switch {
	case d.Lost:
		found.Code = "records-lost"
		found.What = fmt.Sprintf("Broker %d has %s of damaged records of which no replica has a good copy. Consumers and new replicas stop there.", broker, count(d.Count, "range"))
		found.Remedy = "`kctl partition abandon` gives up just those records, and lets everything go on."
	case len(silent) > 0:
		found.Remedy = "Bring back " + named("broker", slices.Compact(silent)) + ", which may have a good copy. If it runs, see the log of the damaged broker."
	}
	return found
}
