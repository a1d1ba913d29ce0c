package server

import (
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
)

// farewellPatience is ample for a controller on the same machine to answer.
const farewellPatience = time.Second

// handoverIsMoot fires soon for a cluster's only broker if it shares its file with a controller.
// That one has usually had the same signal, and no other broker could take over anyway.
func (b *Broker) handoverIsMoot() <-chan time.Time {
	if !b.config.HasRole(config.RoleController) {
		return nil
	}
	for other := range b.image.Load().Brokers() {
		if other.ID != b.id {
			return nil
		}
	}
	return time.After(farewellPatience)
}
