// Command sarama is a member of a consumer group for the interop tests. It prints what it reads
// until SIGTERM. It is a module of its own, so that Kontiki does not depend on sarama.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/IBM/sarama"
)

func main() {
	config := sarama.NewConfig()
	brokers := flag.String("brokers", "", "the addresses of the brokers, with commas between them")
	group := flag.String("group", "", "the group to join")
	topic := flag.String("topic", "", "the topic to read")
	newest := flag.Bool("newest", false, "use the newest requests that sarama knows, and not its default ones")
	flag.StringVar(&config.ClientID, "client-id", "sarama", "the client ID")
	flag.DurationVar(&config.Consumer.Group.Session.Timeout, "session", 10*time.Second, "the session timeout")
	flag.DurationVar(&config.Consumer.Group.Heartbeat.Interval, "heartbeat", time.Second, "the time between heartbeats, commits and retries")
	flag.Parse()

	if *newest {
		config.Version = sarama.MaxVersion
	}
	pace := config.Consumer.Group.Heartbeat.Interval
	config.Consumer.Offsets.AutoCommit.Interval = pace
	config.Consumer.Retry.Backoff = pace
	config.Consumer.Group.Rebalance.Retry.Backoff = pace
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	sarama.Logger = log.Default()
	log.SetFlags(log.Lmicroseconds)

	member, err := sarama.NewConsumerGroup(strings.Split(*brokers, ","), *group, config)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	// Consume returns at every rebalance, and when a broker that it needs is gone.
	for ctx.Err() == nil {
		if err := member.Consume(ctx, []string{*topic}, printer{}); err != nil {
			log.Print(err)
			time.Sleep(pace)
		}
	}
	if err := member.Close(); err != nil {
		log.Print(err)
	}
}

type printer struct{}

func (printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		fmt.Printf("read %d %d %s\n", m.Partition, m.Offset, m.Value)
		session.MarkMessage(m, "")
	}
	return nil
}
