package group

import "github.com/kontiki-log/kontiki/internal/coordinator"

// stepBytes is where work that can be divided leaves the rest to another step.
const stepBytes = 512 << 10

// A budget measures what a step has written.
type budget struct {
	step           *coordinator.Step
	counted, bytes int
}

func (b *budget) spent() bool {
	b.bytes += coordinator.SizeOf(b.step.Records[b.counted:])
	b.counted = len(b.step.Records)
	return b.bytes >= stepBytes
}

// renew starts another batch once the budget is spent, for work that no request may see half done.
func (b *budget) renew() {
	if b.spent() {
		b.step.Flush()
		b.counted, b.bytes = 0, 0
	}
}
