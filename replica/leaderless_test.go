package replica

import (
	"math"
	"slices"
	"testing"

	"github.com/kontiki-log/kontiki/internal/wire"
)

func TestR10ReportsOfLongHistoriesFitInRequests(t *testing.T) {
	epochs := slices.Repeat([]wire.EpochStart{{Epoch: math.MaxInt32, Offset: math.MaxInt64}}, 400)
	reports := make([]wire.LogReport, partitionsPerRequest)
	for i := range reports {
		reports[i] = wire.LogReport{Partition: int32(i), Epochs: epochs}
	}
	chunks := splitReports(reports)
	if size := len(wire.ReportLogs.Request(wire.LogReports{Logs: chunks[0]}).AppendTo(nil)); size > 2<<20 {
		t.Errorf("a request has %d bytes", size)
	}
	if !slices.EqualFunc(slices.Concat(chunks...), reports, func(a, b wire.LogReport) bool { return a.Partition == b.Partition }) {
		t.Error("the requests do not hold each report once, in order")
	}
}
