package config

import "time"

// Group is the resolved settings of one group of the consumer protocol.
type Group struct {
	SessionTimeout, HeartbeatInterval time.Duration
	// AssignmentInterval is the least time between two computations of the target assignment.
	AssignmentInterval time.Duration
}

// bounded is the default of a group setting, and the node's settings that bound it.
type bounded struct{ setting, least, most Setting[time.Duration] }

var (
	groupSession    = bounded{consumerSessionTimeout, consumerMinSessionTimeout, consumerMaxSessionTimeout}
	groupHeartbeat  = bounded{consumerHeartbeatInterval, consumerMinHeartbeatInterval, consumerMaxHeartbeatInterval}
	groupAssignment = bounded{consumerAssignmentInterval, consumerMinAssignmentInterval, consumerMaxAssignmentInterval}
)

// Group resolves a group's own settings over this node's defaults.
func (c *Config) Group(overrides map[string]string) Group {
	return Group{
		SessionTimeout:     groupSession.forGroup(c, overrides),
		HeartbeatInterval:  groupHeartbeat.forGroup(c, overrides),
		AssignmentInterval: groupAssignment.forGroup(c, overrides),
	}
}

// forGroup clamps, since the bounds may have moved after the group's value was accepted.
func (b bounded) forGroup(c *Config, overrides map[string]string) time.Duration {
	return min(max(b.setting.under(c, b.setting.groupName, overrides), b.least.Get(c)), b.most.Get(c))
}
