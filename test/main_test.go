// Package test drives Kontiki's real binaries from outside.
package test

import (
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/bank"
	"github.com/kontiki-log/kontiki/test/internal/consumers"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestMain(m *testing.M) {
	consumers.RunIfMember()
	bank.RunIfEmployee()
	rig.Main(m)
}
