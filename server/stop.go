package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
)

var errShutdown = errors.New("the broker is shutting down")

// Shutdown hands leadership over, for as long as ctx lasts, and then stops the
// broker cleanly whether that succeeded or not.
func (b *Broker) Shutdown(ctx context.Context) error {
	b.dismiss()
	if config.ControlledShutdownEnable.Get(b.config) {
		select {
		case <-b.member.leave():
		case <-b.ctx.Done():
		case <-b.handoverIsMoot():
		case <-ctx.Done():
			b.log.Warn("stopping without a handover of leadership: the quorum did not confirm one in time")
		}
	}
	b.stop(errShutdown)
	<-b.done
	if errors.Is(b.err, ErrRestored) {
		return nil
	}
	return b.err
}

// farewellPatience is ample for a controller on the same machine to answer.
const farewellPatience = time.Second

// handoverIsMoot fires soon for a cluster's only broker if it shares its file with a controller.
// That one has usually had the same signal, and no other broker could take over anyway.
func (b *Broker) handoverIsMoot() <-chan time.Time {
	if !b.config.HasRole(config.RoleController) {
		return nil
	}
	for other := range b.image.Load().Brokers() {
		if other.ID != b.id {
			return nil
		}
	}
	return time.After(farewellPatience)
}

// closeWhenStopped ends the broker: in good order, or at once if a disk hangs, be it during the stop.
func (b *Broker) closeWhenStopped() {
	defer close(b.done)
	defer b.http.Close()
	closing, closed := context.WithCancel(context.Background())
	var closeErr error
	go func() {
		defer closed()
		<-b.ctx.Done()
		closeErr = b.close()
	}()
	hang := b.watchdog.Run(closing)
	if hang == nil {
		b.err = closeErr
		return
	}
	// Whatever is stuck may hold any lock, so nothing is waited for. Ending the heartbeats and closing the
	// ports gets the broker fenced, and sends its clients elsewhere. The directories stay locked until
	// close can finish, since a late write may yet land.
	b.err = fmt.Errorf("%w (see %s); repair or replace it, and start the broker again", hang, config.DiskTimeout.Name)
	b.stop(b.err)
	go b.network.Close()
}

// close stops the users of the logs, and then the logs. The context has ended.
func (b *Broker) close() error {
	self := b.identity()
	b.workers.Wait()
	b.transactions.Close()
	b.groups.Close()
	b.replicas.Close()
	b.tiers.Close()
	b.network.Close()
	b.creating.requests.Wait()
	b.controller.Close()
	cause := context.Cause(b.ctx)
	if errors.Is(cause, ErrRestored) {
		cause = b.rejoin(b.inventory(self))
	}
	err := errors.Join(b.store.Close(b.member.lastEpoch()), b.dirs.Close())
	if !errors.Is(cause, errShutdown) {
		return cause
	}
	return err
}
