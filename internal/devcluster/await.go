package devcluster

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/peer"
)

const pollInterval = 10 * time.Millisecond

// AwaitBrokers returns once the broker at each address lists exactly n brokers.
// If ctx ends first, the error says what was still wrong.
func AwaitBrokers(ctx context.Context, bootstrap []string, n int) error {
	return Layout{}.AwaitBrokers(ctx, bootstrap, n)
}

// AwaitBrokers is the function of that name, for a cluster that may be secured.
func (l Layout) AwaitBrokers(ctx context.Context, bootstrap []string, n int) error {
	dialer := l.Security.Dialer(Admin)
	dialer.ClientID = "kontiki-await"
	for _, address := range bootstrap {
		if err := awaitBroker(ctx, dialer, address, n); err != nil {
			return err
		}
	}
	return nil
}

func awaitBroker(ctx context.Context, dialer peer.Dialer, address string, n int) error {
	client := dialer.Client(address)
	defer client.Close()
	state := "it has not answered"
	for {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{} // Nil would ask for every topic.
		response, err := client.Do(ctx, request)
		if err == nil {
			listed := len(response.(*kmsg.MetadataResponse).Brokers)
			if listed == n {
				return nil
			}
			state = fmt.Sprintf("it lists %d brokers and not %d", listed, n)
		} else if ctx.Err() == nil {
			state = err.Error()
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return fmt.Errorf("waiting for the broker at %s: %s: %w", address, state, context.Cause(ctx))
		}
	}
}
