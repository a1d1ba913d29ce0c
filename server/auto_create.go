package server

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// Waiting briefly saves the client a retry. It must be brief, since the
	// connection's other replies wait too, and the quorum may be down.
	creationWait    = 500 * time.Millisecond
	creationTimeout = 10 * time.Second
	// Beyond maxCreations at once, a name waits for the client's next request.
	maxCreations = 1000
)

// topicCreations are the topics being created on first use.
type topicCreations struct {
	requests sync.WaitGroup
	failures rate.Sometimes

	mu      sync.Mutex
	pending map[string]bool
}

// claim returns those of names that nobody is creating yet.
func (c *topicCreations) claim(names []string) (claimed []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range names {
		if !c.pending[name] && len(c.pending) < maxCreations {
			c.pending[name] = true
			claimed = append(claimed, name)
		}
	}
	return claimed
}

func (c *topicCreations) release(names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range names {
		delete(c.pending, name)
	}
}

// createMissing asks the controller for those of names that could be topics but are not.
// It returns those that the limits on topics forbid, if it learns of them in time.
func (b *Broker) createMissing(call *api.Call, names []string) (forbidden map[string]bool) {
	img := b.image.Load()
	var missing []string
	for _, name := range names {
		if img.Topic(name) != nil || metadata.CheckTopicName(name) != nil {
			continue
		}
		if state := b.stateTopic(name); !metadata.IsInternalTopic(name) || state != nil && b.checkReplicas(img, state) == nil {
			missing = append(missing, name)
		}
	}
	if done := b.createInBackground(call, missing); done != nil {
		select {
		case forbidden = <-done:
		case <-time.After(creationWait):
		}
	}
	return forbidden
}

// createInBackground acts for call, or for the broker if that is nil. It returns nil if others are creating all the topics already.
func (b *Broker) createInBackground(call *api.Call, missing []string) <-chan map[string]bool {
	if missing = b.creating.claim(missing); len(missing) == 0 {
		return nil
	}
	done := make(chan map[string]bool, 1)
	b.creating.requests.Go(func() {
		forbidden, err := b.createTopics(call, missing)
		if err != nil && b.ctx.Err() == nil {
			b.creating.failures.Do(func() { b.log.Warn("cannot create a topic on first use", "error", err) })
		}
		b.creating.release(missing)
		done <- forbidden
	})
	return done
}

// createTopics returns the first refusal as its error.
func (b *Broker) createTopics(call *api.Call, names []string) (forbidden map[string]bool, err error) {
	// As in Kafka, the controller's defaults apply unless this broker's file has its own.
	template := kmsg.CreateTopicsRequestTopic{NumPartitions: -1, ReplicationFactor: -1}
	if config.NumPartitions.IsSet(b.config) {
		template.NumPartitions = int32(config.NumPartitions.Get(b.config))
	}
	if config.DefaultReplicationFactor.IsSet(b.config) {
		template.ReplicationFactor = int16(config.DefaultReplicationFactor.Get(b.config))
	}
	req := &kmsg.CreateTopicsRequest{TimeoutMillis: int32(creationTimeout.Milliseconds())}
	for _, template.Topic = range names {
		if state := b.stateTopic(template.Topic); state != nil {
			req.Topics = append(req.Topics, state.request())
		} else {
			req.Topics = append(req.Topics, template)
		}
	}
	ctx, cancel := context.WithTimeout(b.ctx, creationTimeout)
	defer cancel()
	resp, err := api.Forward(ctx, b.controller, call, req)
	if err != nil {
		return nil, err
	}
	forbidden = map[string]bool{}
	for _, topic := range resp.(*kmsg.CreateTopicsResponse).Topics {
		forbidden[topic.Topic] = topic.ErrorCode == kerr.PolicyViolation.Code
		if err == nil && topic.ErrorCode != 0 && topic.ErrorCode != kerr.TopicAlreadyExists.Code {
			err = fmt.Errorf("%s: %w", topic.Topic, wire.ErrorFor(topic.ErrorCode, topic.ErrorMessage))
		}
	}
	return forbidden, err
}
