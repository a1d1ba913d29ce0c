package server

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/wire"
)

const (
	spareProducerIDs     = 500
	producerIDWait       = 2 * time.Second
	producerIDRetryPause = 100 * time.Millisecond
)

func (b *Broker) initProducerID(call *api.Call, req *kmsg.InitProducerIDRequest) (kmsg.Response, error) {
	switch {
	case (req.ProducerID == -1) != (req.ProducerEpoch == -1), req.TransactionalID != nil && *req.TransactionalID == "":
		return nil, kerr.InvalidRequest
	case req.TransactionalID != nil:
		answer := make(awaitedReply, 1)
		b.transactions.InitProducer(answer, req)
		return <-answer, nil
	}
	// A producer without transactions gets a new ID even when it asks for a bump.
	select {
	case id := <-b.producerIDs:
		return &kmsg.InitProducerIDResponse{ProducerID: id}, nil
	case <-time.After(producerIDWait):
	case <-call.Context().Done():
	}
	return nil, kerr.CoordinatorLoadInProgress
}

// awaitedReply lets a handler that may block wait for a coordinator, which always answers in bounded time.
type awaitedReply chan kmsg.Response

func (a awaitedReply) Reply(resp kmsg.Response) { a <- resp }

func (b *Broker) spareProducerID() (int64, bool) {
	select {
	case id := <-b.producerIDs:
		return id, true
	default:
		return 0, false
	}
}

// supplyProducerIDs keeps b.producerIDs full from blocks that the controller has
// committed. What the channel holds sees new producers through an outage of the quorum.
func (b *Broker) supplyProducerIDs(ctx context.Context) error {
	for ctx.Err() == nil {
		first, count, err := b.allocateProducerIDs(ctx)
		if err != nil {
			b.log.Debug("cannot get producer IDs; will try again", "error", err)
			pause.For(ctx, producerIDRetryPause, nil)
		}
		for id := range count {
			select {
			case b.producerIDs <- first + id:
			case <-ctx.Done():
				return nil
			}
		}
	}
	return nil
}

func (b *Broker) allocateProducerIDs(ctx context.Context) (first, count int64, err error) {
	req := &kmsg.AllocateProducerIDsRequest{BrokerID: int32(b.id), BrokerEpoch: int64(b.image.Load().Broker(b.id).Epoch)}
	answer, err := b.controller.Do(ctx, req)
	if err != nil {
		return 0, 0, err
	}
	resp := answer.(*kmsg.AllocateProducerIDsResponse)
	if err := wire.ErrorFor(resp.ErrorCode, nil); err != nil {
		return 0, 0, err
	}
	return resp.ProducerIDStart, int64(resp.ProducerIDLen), nil
}
