package config

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// checkConflicts finds values that are each allowed but cannot work together.
func (c *Config) checkConflicts() error {
	wait, lag := ReplicaFetchWaitMax.Get(c), ReplicaLagTimeMax.Get(c)
	budget, request := QueuedMaxRequestBytes.Get(c), SocketRequestMaxBytes.Get(c)
	switch {
	case wait > lag:
		return fmt.Errorf("replica.fetch.wait.max.ms (%d) exceeds replica.lag.time.max.ms (%d), so idle followers would leave the ISR: lower the first",
			wait.Milliseconds(), lag.Milliseconds())
	case wait > ReplicaSocketTimeout.Get(c):
		return fmt.Errorf("replica.fetch.wait.max.ms (%d) exceeds replica.socket.timeout.ms (%d), so idle fetches would time out: lower the first",
			wait.Milliseconds(), ReplicaSocketTimeout.Get(c).Milliseconds())
	case budget > 0 && budget < int64(request):
		return fmt.Errorf("queued.max.request.bytes (%d) is below socket.request.max.bytes (%d), so the largest request could never be read: raise the first",
			budget, request)
	}
	if err := cmp.Or(c.CheckDefaults(), c.CheckGroupDefaults(), c.CheckCordon()); err != nil {
		return err
	}
	// Only a warning: the session timeout that counts is the one in the active controller's file.
	if beat, session := BrokerHeartbeatInterval.Get(c), BrokerSessionTimeout.Get(c); 2*beat > session {
		c.warnf("broker.heartbeat.interval.ms (%d) is over half of broker.session.timeout.ms (%d), so healthy brokers may be fenced: lower the first, or raise the second on every node",
			beat.Milliseconds(), session.Milliseconds())
	}
	return nil
}

// CheckDefaults finds defaults for topics that are each allowed but cannot work.
func (c *Config) CheckDefaults() error {
	if retentionMillis.Get(c) == 0 {
		return errors.New("log.retention.ms, .minutes or .hours is 0, which would delete every record at once: use 1 or more, or -1 for no limit")
	}
	if RemoteStorageEnable.Get(c) {
		if err := c.checkLocalRetention("log.", nil); err != nil {
			return err
		}
	}
	return c.checkOrder(minCompactionLag, maxCompactionLag)
}

func (c *Config) checkOrder(lower, upper Setting[time.Duration]) error {
	return checkOrder(lower.Name, lower.Get(c), upper.Name, upper.Get(c))
}

func checkOrder(lowerName string, lower time.Duration, upperName string, upper time.Duration) error {
	if lower <= upper {
		return nil
	}
	return fmt.Errorf("%s (%d) exceeds %s (%d): lower the first or raise the second", lowerName, lower.Milliseconds(), upperName, upper.Milliseconds())
}
