package config

import (
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const maxInt = "2147483647"

// Limits on connections, and the windows of quotas.
var (
	MaxConnections = declare(both, "max.connections", maxInt, intFrom(0),
		"The most connections to this node. With a listener's prefix it is a further limit for that listener.").live().perListener()
	MaxConnectionCreationRate = declare(both, "max.connection.creation.rate", maxInt, intFrom(0),
		"The most new connections a second. With a listener's prefix it is a further limit for that listener.").live().perListener()
	MaxConnectionsPerIP = declare(both, "max.connections.per.ip", maxInt, intFrom(0),
		"The most connections from one address.").live()
	// MaxConnectionsPerIPOverrides is keyed by an address or by a host's name, which its user resolves.
	MaxConnectionsPerIPOverrides = declare(both, "max.connections.per.ip.overrides", "", countsByHost(),
		"Addresses or hosts that have another limit than max.connections.per.ip.").emptyByDefault().live()
	QuotaWindowNum = declare(both, "quota.window.num", "11", intFrom(1),
		"Over how many windows a client's rate is measured.")
	QuotaWindowSize = declare(both, "quota.window.size.seconds", "1", duration(intFrom(1).syntax, time.Second),
		"The length of each of those windows.")
	ControllerQuotaWindowNum = declare(controllers, "controller.quota.window.num", "11", intFrom(1),
		"Over how many windows a client's rate of creating and deleting partitions is measured.")
	ControllerQuotaWindowSize = declare(controllers, "controller.quota.window.size.seconds", "1", duration(intFrom(1).syntax, time.Second),
		"The length of each of those windows.")
)

func countsByHost() kind[map[string]int] {
	read := func(text string) (map[string]int, bool) {
		counts := map[string]int{}
		for _, item := range splitList(text) {
			colon := strings.LastIndexByte(item, ':')
			host := strings.Trim(item[:max(colon, 0)], "[] ")
			count, err := strconv.ParseUint(strings.TrimSpace(item[colon+1:]), 10, 31)
			if _, notIP := netip.ParseAddr(host); err != nil || notIP != nil && !listenerName.MatchString(host) {
				return nil, false
			}
			counts[host] = int(count)
		}
		return counts, true
	}
	clean := func(text string) (string, bool) {
		_, ok := read(text)
		return strings.Join(splitList(text), ","), ok
	}
	return kind[map[string]int]{
		syntax{wireType: kmsg.ConfigTypeString, allowed: "HOST:COUNT,...", mayBeEmpty: true, clean: clean},
		func(text string) map[string]int { counts, _ := read(text); return counts },
	}
}
