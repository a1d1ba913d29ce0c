//go:build sim

package sim

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// requestTimeout is for the requests that name one.
	requestTimeout = 1500 * time.Millisecond
	retryPause     = 300 * time.Millisecond
)

// A client is a process that speaks Kafka's protocol, from one goroutine.
type client struct {
	*process
	w *world
	// timeout is how long it waits for a reply, before it closes the connection.
	timeout       time.Duration
	sockets       map[metadata.BrokerID]*socket
	partitions    map[metadata.PartitionID]*metadata.Partition
	formatter     *kmsg.RequestFormatter
	correlationID int32
}

// spawn runs a client, which must return once sleep says false.
func (w *world) spawn(name string, run func(*client)) {
	c := &client{
		process: &process{host: w.addHost(0, name)}, w: w, timeout: requestTimeout + 500*time.Millisecond,
		sockets: map[metadata.BrokerID]*socket{}, partitions: map[metadata.PartitionID]*metadata.Partition{},
		formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(name)),
	}
	c.host.process = c.process
	w.tasks.Go(func() {
		run(c)
		w.kill(c.process, false)
	})
}

func (c *client) sleep(d time.Duration) bool { return c.w.sleep(d) }

// backOff is the sleep before a retry.
func (c *client) backOff() bool { return c.sleep(c.w.upTo(2 * retryPause)) }

func (c *client) anyBroker() metadata.BrokerID {
	return metadata.BrokerID(oneOf(c.w, c.w.brokers...).id)
}

// metadata is what some broker would answer, which may be out of date.
func (c *client) metadata() *metadata.Image {
	if l := oneOf(c.w, c.w.brokers...).life; l != nil && l.server != nil && l.port.handle != nil {
		return l.server.Image()
	}
	return c.w.image
}

// leaderOf may be out of date, or NoBroker.
func (c *client) leaderOf(topic string, index int32) metadata.BrokerID {
	t := c.metadata().Topic(topic)
	if t == nil {
		return metadata.NoBroker
	}
	leader, _ := c.route(metadata.PartitionID{Topic: t.ID, Index: index})
	return leader
}

// route returns a partition's leader and epoch. Like a real client, it never goes back to an earlier epoch (KIP-320).
func (c *client) route(id metadata.PartitionID) (metadata.BrokerID, int32) {
	known := c.partitions[id]
	if told := c.metadata().Partition(id); told != nil && (known == nil || told.LeaderEpoch > known.LeaderEpoch) {
		known, c.partitions[id] = told, told
	}
	if known == nil {
		return metadata.NoBroker, -1
	}
	return known.Leader, int32(known.LeaderEpoch)
}

// ask returns nil if no reply came. A request of version 0 is sent in the newest that brokers serve.
func (c *client) ask(to metadata.BrokerID, req kmsg.Request) kmsg.Response {
	return c.await(c.send(to, req))
}

// A call is a request that was sent. Those to one broker must be awaited in order.
type call struct {
	socket *socket // nil if there was no connection
	req    kmsg.Request
}

func (c *client) send(to metadata.BrokerID, req kmsg.Request) call {
	w := c.w
	if _, asksVersions := req.(*kmsg.ApiVersionsRequest); req.GetVersion() == 0 && !asksVersions {
		if w.versions == nil && !c.learnVersions(to) {
			return call{}
		}
		req.SetVersion(min(w.versions[req.Key()], req.MaxVersion()))
	}
	s := c.socketTo(to)
	if s != nil {
		c.correlationID++
		_, _ = s.Write(c.formatter.AppendRequest(nil, req, c.correlationID)) // await finds out.
	}
	return call{s, req}
}

func (c *client) learnVersions(from metadata.BrokerID) bool {
	served, ok := c.ask(from, kmsg.NewPtrApiVersionsRequest()).(*kmsg.ApiVersionsResponse)
	if ok {
		c.w.versions = map[int16]int16{}
		for _, api := range served.ApiKeys {
			c.w.versions[api.ApiKey] = api.MaxVersion
		}
	}
	return ok
}

func (c *client) socketTo(id metadata.BrokerID) *socket {
	if s := c.sockets[id]; s != nil && !s.out.closed && !s.hungUp || id < 1 {
		return s
	}
	ctx, cancel := context.WithTimeout(c.w.ctx, time.Second)
	defer cancel()
	to, err := c.w.reach(ctx, c.process, c.w.brokers[id-1].address)
	if err != nil {
		return nil
	}
	c.sockets[id] = c.w.connect(c.process, to)
	return c.sockets[id]
}

func (c *client) await(sent call) kmsg.Response {
	s := sent.socket
	if s == nil {
		return nil
	}
	if s.deadline = time.Now().Add(c.timeout); s.await() != nil {
		s.close()
		return nil
	}
	frame, resp := s.in[0], sent.req.ResponseKind()
	s.in = s.in[1:]
	_, body, err := wire.ParseResponseHeader(frame[wire.SizeBytes:], resp.Key(), resp.GetVersion())
	if err == nil {
		err = resp.ReadFrom(body)
	}
	if err != nil {
		c.w.fail("%s cannot read a reply to %s: %v", c.host.name, kmsg.NameForKey(resp.Key()), err)
		return nil
	}
	return resp
}

// retriable fails the run on a code that a real client would give up on.
func (c *client) retriable(what string, code int16) {
	if err := kerr.ErrorForCode(code); err != nil && !kerr.IsRetriable(err) {
		c.w.fail("%s was refused %s with %v", c.host.name, what, err)
	}
}

// createTopic asks until the topic exists, and returns nil if the world ends first.
func (c *client) createTopic(name string, partitions int32, settings map[string]string) *metadata.Topic {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: new(settings[key])})
	}
	for c.w.image.Topic(name) == nil {
		req := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}, TimeoutMillis: int32(requestTimeout.Milliseconds())}
		if c.ask(c.anyBroker(), req); c.w.image.Topic(name) == nil && !c.backOff() {
			return nil
		}
	}
	return c.w.image.Topic(name)
}
