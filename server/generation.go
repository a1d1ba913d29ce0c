package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// ErrRestored is the Err of a broker that has stopped to join a cluster whose
// metadata was restored from a backup. It has joined, and is to be started again,
// so that nothing that it learned from the lost quorum outlives the restore.
var ErrRestored = errors.New("the cluster's metadata was restored from a backup")

const (
	// logsPerReport keeps a request well under the controller's limit.
	logsPerReport     = 2000
	inventoryInterval = 100 * time.Millisecond
)

func (b *Broker) compareGenerations(ctx context.Context, conn *peer.Conn) (restore.Standing, error) {
	return peer.Ask(ctx, conn, restore.CompareGenerations, restore.Membership{ClusterID: b.dirs.ClusterID, Generation: b.dirs.Generation().Number})
}

// admitController lets requests go only to controllers of this broker's generation.
// An active one of a later generation stops the broker, which then rejoins.
func (b *Broker) admitController(ctx context.Context, conn *peer.Conn) error {
	if _, err := conn.Version(new(kmsg.BrokerRegistrationRequest)); err != nil {
		return nil //nolint:nilerr // It is no controller, which the registration reports.
	}
	theirs, err := b.compareGenerations(ctx, conn)
	switch own := b.dirs.Generation().Number; {
	case err != nil:
		return err
	case theirs.Generation == own && theirs.Pending && !theirs.Active: // A controller applies its log only once there is a leader.
		return errors.New("it is not the active controller, and has yet to catch up with one")
	case theirs.Generation == own && theirs.Pending:
		return fmt.Errorf("it has not finished generation %d, which this broker has joined; a second restore needs a new --generation", own)
	case theirs.Generation == own:
		return nil
	case theirs.Generation > own && theirs.Active:
		b.stop(ErrRestored)
	case theirs.Generation > own: // The active one may be at an address that this broker lacks.
		state, _ := peer.Ask(ctx, conn, wire.VoterStatus, struct{}{})
		b.voters.Hint(state.Voters)
	}
	return fmt.Errorf("it is of generation %d and this broker of %d", theirs.Generation, b.dirs.Generation().Number)
}

func (b *Broker) admitRestoredController(ctx context.Context, conn *peer.Conn) error {
	theirs, err := b.compareGenerations(ctx, conn)
	if err == nil && theirs.Generation <= b.dirs.Generation().Number {
		err = fmt.Errorf("it is of generation %d, from before the restore", theirs.Generation)
	}
	return err
}

// rejoin reports the logs until the new generation accounts for them, which may
// wait for the operator. Nothing writes to them meanwhile. It returns ErrRestored
// once the broker has joined, and errShutdown if Shutdown comes first.
func (b *Broker) rejoin(inventory restore.Inventory) error {
	b.log.Info("the controllers were restored from a backup: reporting to them", "logs", len(inventory.Logs))
	explain := sync.OnceFunc(func() {
		b.log.Warn("this broker has reported its logs, and serves nothing until `kctl metadata recover` has been run")
	})
	quorum := b.newQuorum(b.admitRestoredController)
	defer quorum.Close()
	part := restore.InventoryPart{ClusterID: b.dirs.ClusterID, Inventory: inventory, Total: len(inventory.Logs)}
	for failing := false; b.wanted.Err() == nil; {
		part.Inventory.Logs = inventory.Logs[part.First:min(part.Total, part.First+logsPerReport)]
		ctx, cancel := context.WithTimeout(b.wanted, time.Minute)
		receipt, err := peer.Ask(ctx, quorum, restore.ReportInventory, part)
		cancel()
		switch {
		case err == nil && receipt.Joined != nil:
			if err := b.dirs.Join(*receipt.Joined); err != nil {
				return fmt.Errorf("cannot join the restored cluster: %w", err)
			}
			b.log.Info("joined the restored cluster", "generation", receipt.Joined.Number)
			return ErrRestored
		case err == nil:
			if part.First = min(max(receipt.Received, 0), part.Total); part.First == part.Total {
				explain()
			}
		case !failing && b.wanted.Err() == nil:
			b.log.Warn("cannot report this broker's logs; will keep trying", "error", err)
		}
		if failing = err != nil; failing || part.First == part.Total {
			pause.For(b.wanted, inventoryInterval, nil)
		}
	}
	return errShutdown
}

// identity is what an Inventory says of the broker. It needs the ports to be open.
func (b *Broker) identity() metadata.Broker {
	self := metadata.Broker{ID: b.id, Incarnation: b.member.incarnation, Rack: b.config.Rack, Features: b.features}
	for _, l := range b.member.registration().Listeners {
		self.Endpoints = append(self.Endpoints, metadata.Endpoint{Listener: l.Name, Host: l.Host, Port: int(l.Port), Protocol: l.SecurityProtocol})
	}
	for _, dir := range b.dirs.Dirs {
		if !slices.Contains(b.store.OfflineDirs(), dir.Path) {
			self.Directories = append(self.Directories, dir.ID)
		}
	}
	return self
}

func (b *Broker) inventory(self metadata.Broker) restore.Inventory {
	inventory := restore.Inventory{
		Broker: self, LastEpoch: b.dirs.Generation().FirstEpoch,
		OffsetsPartitions: b.offsets.partitions, OffsetsConfig: b.offsets.settings,
		TransactionPartitions: b.transactionState.partitions, TransactionConfig: b.transactionState.settings,
	}
	for topic := range b.image.Load().Topics() {
		for _, p := range topic.Partitions() {
			inventory.LastEpoch = max(inventory.LastEpoch, p.LeaderEpoch, metadata.LeaderEpoch(p.Epoch))
		}
	}
	for _, log := range b.store.Logs() {
		inventory.LastEpoch = max(inventory.LastEpoch, log.LastBatchEpoch())
		if !log.Offline() {
			inventory.Logs = append(inventory.Logs, describeLog(log))
		}
	}
	return inventory
}

func describeLog(log *logstore.Log) restore.Log {
	id, committed := log.ID(), log.HighWatermark()
	described := restore.Log{
		Topic: id.Name, TopicID: id.Partition.Topic, Partition: id.Partition.Index,
		End: int64(log.End()), Committed: int64(committed), CommittedEpoch: int32(log.EpochAt(committed - 1)),
	}
	for _, start := range log.Epochs() {
		if int32(start.Epoch) > described.CommittedEpoch {
			described.Later = append(described.Later, wire.EpochStart{Epoch: int32(start.Epoch), Offset: int64(start.Offset)})
		}
	}
	return described
}

// copyImage lets a backup be taken while there is no quorum.
func (b *Broker) copyImage(*api.Call, restore.ImageWanted) ([]byte, error) {
	return restore.Copy(b.image.Load())
}
