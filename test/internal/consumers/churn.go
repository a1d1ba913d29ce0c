package consumers

import (
	"testing"
	"time"
)

// Churn has members of one client come, leave and die, while their coordinator's broker is killed and returns twice.
func Churn(t testing.TB, client Client) {
	t.Helper()
	g := Start(t, 3*time.Second)
	a, b := g.Join(client, "a"), g.Join(client, "b")
	g.Settle()
	g.Join(client, "c")
	g.Settle()

	restart := g.KillCoordinator()
	g.Settle()

	// The group returns to its first coordinator while a's session runs out.
	a.kill()
	restart()
	g.Settle()

	// This time the coordinator dies with a rebalance under way.
	g.AwaitFullISRs()
	g.Join(client, "d")
	b.Leave()
	restart = g.KillCoordinator()
	g.Settle()
	restart()
	g.Verify()
}
