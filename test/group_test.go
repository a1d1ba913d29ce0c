package test

import (
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/consumers"
)

func TestR38R39R41GroupReadsEverythingThroughChurnAndFailover(t *testing.T) {
	t.Parallel()
	for name, client := range map[string]consumers.Client{
		"eager":       consumers.FranzGo(consumers.Classic, false),
		"cooperative": consumers.FranzGo(consumers.Classic, true),
		"KIP-848":     consumers.FranzGo(consumers.Consumer, true),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			consumers.Churn(t, client)
		})
	}
}
