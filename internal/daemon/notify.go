package daemon

import (
	"fmt"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/config"
)

// syncAllowance is how long systemd is asked to wait for the last sync, after the
// handover. A node that is killed during it has to recover its logs.
const syncAllowance = 5 * time.Minute

// awaited is the status of a node that has started and is not yet ready.
var awaited = map[config.Role]string{
	config.RoleBroker:     "waiting for the controllers to let it join",
	config.RoleController: "waiting for a majority of the controllers to elect a leader",
}

// notify gives systemd the line for `systemctl status`, with any changes of state.
// Without NOTIFY_SOCKET it does nothing.
func notify(log hclog.Logger, status string, states ...string) {
	message := strings.Join(append(states, "STATUS="+status), "\n")
	if _, err := systemd.SdNotify(false, message); err != nil {
		log.Warn("cannot notify systemd; check NOTIFY_SOCKET", "status", status, "error", err)
	}
}

func extendTimeout(d time.Duration) string {
	return fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d", d.Microseconds())
}
