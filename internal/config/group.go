package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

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
	groupBounds     = []bounded{groupSession, groupHeartbeat, groupAssignment}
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

// CheckGroup holds a group's own settings against this node's bounds and defaults.
func (c *Config) CheckGroup(overrides map[string]string) error {
	for _, b := range groupBounds {
		if err := b.check(c, b.setting.groupName, b.setting.under(c, b.setting.groupName, overrides)); err != nil {
			return err
		}
	}
	return checkHeartbeat("", c.Group(overrides))
}

// CheckGroupDefaults finds defaults and bounds for groups that cannot work together.
func (c *Config) CheckGroupDefaults() error {
	if !slices.Contains(GroupCoordinatorRebalanceProtocols.Get(c), "classic") {
		return errors.New("group.coordinator.rebalance.protocols lacks classic, which cannot be turned off: add it")
	}
	for _, b := range groupBounds {
		if err := b.check(c, b.setting.Name, b.setting.Get(c)); err != nil {
			return err
		}
	}
	if err := c.checkOrder(GroupMinSessionTimeout, GroupMaxSessionTimeout); err != nil {
		return err
	}
	return checkHeartbeat("group.", c.Group(nil))
}

func (b bounded) check(c *Config, name string, value time.Duration) error {
	least, most := b.least.Get(c), b.most.Get(c)
	if least <= value && value <= most {
		return nil
	}
	return fmt.Errorf("%s is %d, but must be from %d (%s) to %d (%s)",
		name, value.Milliseconds(), least.Milliseconds(), b.least.Name, most.Milliseconds(), b.most.Name)
}

func checkHeartbeat(prefix string, g Group) error {
	if g.HeartbeatInterval < g.SessionTimeout {
		return nil
	}
	return fmt.Errorf("%sconsumer.heartbeat.interval.ms (%d) is not below %[1]sconsumer.session.timeout.ms (%[3]d), so healthy members would be removed: lower the first",
		prefix, g.HeartbeatInterval.Milliseconds(), g.SessionTimeout.Milliseconds())
}

func unknownGroupSetting(name string) error {
	if d := nodeSettings[name]; d != nil && d.groupName != "" {
		return fmt.Errorf("%s is a broker setting: for a group, use %s", name, d.groupName)
	}
	if slices.Contains(kafkaGroupNames(), name) {
		return fmt.Errorf("the group setting %s is not supported by Kontiki: leave it out", name)
	}
	return misspelt("group", name, slices.Collect(maps.Keys(groupSettings)))
}
