package test

import (
	"fmt"
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/bank"
)

func TestR32R35R36R50BankKeepsItsTotalThroughKillsAndPauses(t *testing.T) {
	t.Parallel()
	for _, level := range []int16{1, 2} {
		t.Run(fmt.Sprint("transaction.version ", level), func(t *testing.T) {
			t.Parallel()
			bank.Run(t, bank.FranzGo(), level)
		})
	}
}
