package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/internal/wire/wiretest"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// A guardedCluster enforces ACLs, and has one broker.
type guardedCluster struct {
	*rig.Cluster
	t     *testing.T
	ctx   context.Context
	admin *kgo.Client
}

func startGuarded(t *testing.T, controllers int) *guardedCluster {
	c := rig.Start(t, rig.Options{Brokers: 1, Controllers: controllers, Protocol: config.SASLPlaintext, Mechanism: config.Plain, Properties: map[string]string{
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1", "group.initial.rebalance.delay.ms": "0",
	}})
	ctx, cancel := context.WithTimeout(t.Context(), 3*rig.Patience)
	t.Cleanup(cancel)
	return &guardedCluster{Cluster: c, t: t, ctx: ctx, admin: c.Client()}
}

func (c *guardedCluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *guardedCluster) logIn(user string, node int32) *wiretest.Conn {
	c.t.Helper()
	conn, err := wiretest.Dial(c.Node(node).Address)
	c.must(err)
	c.t.Cleanup(func() { conn.Close() })
	c.must(conn.LogIn(user, c.Security.Password(user)))
	return conn
}

// errorsIn lists the codes of a reply that are not 0.
func errorsIn(v reflect.Value) (codes []int16) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Name == "ErrorCode" && !value.IsZero() {
				codes = append(codes, int16(value.Int()))
			}
			codes = append(codes, errorsIn(value)...)
		}
	case reflect.Slice:
		for _, item := range v.Seq2() {
			codes = append(codes, errorsIn(item)...)
		}
	default:
	}
	return codes
}

// firstError is for the results of a client's Request.
func firstError(resp kmsg.Response, err error) error {
	if err != nil {
		return err
	}
	if codes := errorsIn(reflect.ValueOf(resp)); len(codes) > 0 {
		return wire.ErrorFor(codes[0], nil)
	}
	return nil
}

func (c *guardedCluster) wantError(what string, got, want error) {
	c.t.Helper()
	if !errors.Is(got, want) {
		c.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func createTopics(names ...string) *kmsg.CreateTopicsRequest {
	req := kmsg.NewPtrCreateTopicsRequest()
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: 1})
	}
	return req
}

// setACL gives or denies Alice op on all whose names start with prefix, and waits until the broker knows.
func (c *guardedCluster) setACL(permission kmsg.ACLPermissionType, op kmsg.ACLOperation, resource kmsg.ACLResourceType, prefix, host string) {
	c.t.Helper()
	a := kmsg.CreateACLsRequestCreation{
		ResourceType: resource, ResourceName: prefix, ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
		Principal: "User:" + devcluster.Alice, Host: host, Operation: op, PermissionType: permission,
	}
	if resource == kmsg.ACLResourceTypeCluster {
		a.ResourcePatternType = kmsg.ACLResourcePatternTypeLiteral
	}
	c.must(firstError(c.admin.Request(c.ctx, &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{a}})))
	rig.Eventually(c.t, "the ACL", func() error {
		resp, err := (&kmsg.DescribeACLsRequest{
			ResourceType: resource, ResourceName: &prefix, ResourcePatternType: a.ResourcePatternType, Host: &host, Operation: op, PermissionType: permission,
		}).RequestWith(c.ctx, c.admin)
		if err == nil && len(resp.Resources) == 0 {
			err = errors.New("the broker lacks it")
		}
		return err
	})
}

func (c *guardedCluster) allow(op kmsg.ACLOperation, resource kmsg.ACLResourceType, prefix string) {
	c.t.Helper()
	c.setACL(kmsg.ACLPermissionTypeAllow, op, resource, prefix, "*")
}

func (c *guardedCluster) write(client *kgo.Client, topic, value string) error {
	return client.ProduceSync(c.ctx, &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr()
}

// wantNext polls until a record or an error comes.
func (c *guardedCluster) wantNext(consumer *kgo.Client, value string, refusal error) {
	c.t.Helper()
	fetches := consumer.PollRecords(c.ctx, 1)
	for fetches.Empty() && fetches.Err() == nil {
		fetches = consumer.PollRecords(c.ctx, 1)
	}
	c.wantError("polling", fetches.Err(), refusal)
	var got []byte
	fetches.EachRecord(func(r *kgo.Record) { got = r.Value })
	if string(got) != value {
		c.t.Fatalf("got %q, want %q", got, value)
	}
}

func TestAClientDoesWhatItsACLsAllowAndNoMore(t *testing.T) {
	c := startGuarded(t, 1)
	const topics, groups, transactions = kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeTransactionalId
	alice := func(options ...kgo.Opt) *kgo.Client {
		return c.ClientAs(devcluster.Alice, append(options, kgo.MetadataMinAge(10*time.Millisecond))...)
	}
	c.must(firstError(c.admin.Request(c.ctx, createTopics("shop.orders", "payroll"))))
	c.must(c.write(c.admin, "payroll", "salaries"))

	c.allow(kmsg.ACLOperationWrite, topics, "shop.")
	producer := alice(kgo.AllowAutoTopicCreation())
	c.must(c.write(producer, "shop.orders", "one"))
	c.wantError("writing a hidden topic", c.write(producer, "payroll", "x"), kerr.TopicAuthorizationFailed)
	c.wantError("creating by writing", c.write(producer, "shop.new", "x"), kerr.TopicAuthorizationFailed)

	// The controller judges the first caller, and not the broker, which is a super user.
	c.setACL(kmsg.ACLPermissionTypeAllow, kmsg.ACLOperationCreate, topics, "shop.", "192.0.2.1")
	c.wantError("creating from another host", firstError(producer.Request(c.ctx, createTopics("shop.new"))), kerr.TopicAuthorizationFailed)
	c.allow(kmsg.ACLOperationCreate, topics, "shop.")
	created, err := createTopics("other", "shop.made").RequestWith(c.ctx, producer)
	c.must(err)
	if got := errorsIn(reflect.ValueOf(created.Topics[0])); len(got) != 1 || created.Topics[1].ErrorCode != 0 || len(created.Topics[1].Configs) > 0 {
		t.Fatalf("creating one of two: %+v", created)
	}
	rig.Eventually(t, "a topic made on first use", func() error {
		return firstError(producer.Request(c.ctx, &kmsg.MetadataRequest{AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("shop.new")}}}))
	})

	// Alice may not create the internal topics that her group and her transaction are the first to need.
	c.allow(kmsg.ACLOperationRead, groups, "shop")
	c.allow(kmsg.ACLOperationRead, topics, "shop.")
	c.allow(kmsg.ACLOperationWrite, transactions, "shop")
	consumer := alice(kgo.ConsumerGroup("shop"), kgo.ConsumeTopics("shop.orders"), kgo.DisableAutoCommit())
	c.wantNext(consumer, "one", nil)
	c.must(consumer.CommitUncommittedOffsets(c.ctx))
	c.wantNext(alice(kgo.ConsumerGroup("hr"), kgo.ConsumeTopics("shop.orders")), "", kerr.GroupAuthorizationFailed)
	c.wantError("another's transactional ID", alice(kgo.TransactionalID("hr")).BeginTransaction(), kerr.TransactionalIDAuthorizationFailed)
	transactional := alice(kgo.TransactionalID("shop"))
	c.must(transactional.BeginTransaction())
	c.must(c.write(transactional, "shop.orders", "two"))
	c.must(transactional.EndTransaction(c.ctx, kgo.TryCommit))
	c.wantNext(consumer, "two", nil)

	c.setACL(kmsg.ACLPermissionTypeDeny, kmsg.ACLOperationRead, topics, "shop.orders", "*")
	c.must(c.write(producer, "shop.orders", "three"))
	c.wantNext(consumer, "", kerr.TopicAuthorizationFailed)

	c.wantExpressionToHide("payroll", 3)
	c.wantSilentWriteToHangUp("payroll")
	c.AwaitLog(1, `request="Fetch" principal="User:alice"`)
	c.AwaitLog(c.ControllerIDs()[0], `topic="shop.made" partitions=1 replicas=1 outcome=done`)
	if log := c.Log(1) + c.Log(c.ControllerIDs()[0]); strings.Contains(log, c.Security.Password(devcluster.Alice)) {
		t.Error("a log has a password")
	}
}

// wantExpressionToHide has Alice subscribe to all topics, of which she may see so many.
func (c *guardedCluster) wantExpressionToHide(hidden string, visible int) {
	heartbeat := func(user, group string) *kmsg.ConsumerGroupHeartbeatResponse {
		resp, err := c.logIn(user, 1).Do(&kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: group, MemberID: "m", RebalanceTimeoutMillis: 60_000, SubscribedTopicRegex: new("shop.*|" + hidden),
			Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		})
		c.must(firstError(resp, err))
		return resp.(*kmsg.ConsumerGroupHeartbeatResponse)
	}
	if own, all := heartbeat(devcluster.Alice, "shop-own"), heartbeat(devcluster.Admin, "shop-all"); len(own.Assignment.Topics) != visible || len(all.Assignment.Topics) != visible+1 {
		c.t.Fatalf("Alice got %+v, and the administrator %+v", own.Assignment, all.Assignment)
	}
	conn := c.logIn(devcluster.Alice, 1)
	for group, want := range map[string]error{"shop-own": nil, "shop-all": kerr.TopicAuthorizationFailed} {
		for _, req := range []kmsg.Request{&kmsg.ConsumerGroupDescribeRequest{Groups: []string{group}}, &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{group}}} {
			resp, err := conn.Do(req)
			c.wantError(fmt.Sprintf("%T of %s", req, group), firstError(resp, err), want)
			if want != nil && bytes.Contains(resp.AppendTo(nil), []byte(hidden)) {
				c.t.Errorf("%+v names %s", resp, hidden)
			}
		}
	}
}

func (c *guardedCluster) wantSilentWriteToHangUp(forbidden string) {
	conn := c.logIn(devcluster.Alice, 1)
	req := plausible(kmsg.Produce, 12, forbidden, [16]byte{}).(*kmsg.ProduceRequest)
	req.Acks = 0
	c.must(conn.Send(req))
	_, err := conn.Do(kmsg.NewPtrApiVersionsRequest())
	c.wantError("a request after a forbidden write with acks=0", err, wiretest.ErrClosed)
}

func TestARestartedControllerLetsInOnlySuperUsersUntilItHasCaughtUp(t *testing.T) {
	c := startGuarded(t, 3)
	c.allow(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeCluster, "kafka-cluster")
	ids := c.ControllerIDs()
	status := func(user string, id int32) error {
		return firstError(c.logIn(user, id).Do(wire.VoterStatus.Request(struct{}{})))
	}
	awaitACLs := func(ids ...int32) {
		for _, id := range ids {
			rig.Eventually(t, fmt.Sprint("controller ", id, " to let Alice in"), func() error { return status(devcluster.Alice, id) })
			c.wantError("Bob", status(devcluster.Bob, id), kerr.ClusterAuthorizationFailed)
		}
	}
	awaitACLs(ids...)
	c.Stop(ids...)
	c.Start(ids[0])
	rig.Eventually(t, "the controller to listen", func() error {
		conn, err := wiretest.Dial(c.Node(ids[0]).Address)
		if err == nil {
			conn.Close()
		}
		return err
	})
	c.must(status(devcluster.Admin, ids[0]))
	c.wantError("Alice, with no quorum", status(devcluster.Alice, ids[0]), kerr.NotController)
	c.AwaitLog(ids[0], "only super users are let in")
	c.Start(ids[1:]...)
	awaitACLs(ids...)
}
