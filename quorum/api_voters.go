package quorum

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// catchUpWait is how long Kafka's requests wait for a controller that is nearly there. Their
	// senders do not try again, and a broker that forwards them waits two seconds.
	catchUpWait = 800 * time.Millisecond
	catchUpPoll = 50 * time.Millisecond

	maxVoterRequestBytes = 64 << 10
)

// inTurn runs a change of membership after those before it. A refusal is confirmed,
// since a deposed leader's list of members may be stale.
func (r *reign) inTurn(change func() error) error {
	r.censusMu.Lock()
	err := change()
	r.censusMu.Unlock()
	if err == nil || errors.Is(err, kerr.RequestTimedOut) {
		return err
	}
	if deposed := r.pipeline.Confirm(); deposed != nil {
		return deposed
	}
	return err
}

// patiently is inTurn for Kafka's requests, to which a change that is not yet possible has timed out.
func (r *reign) patiently(ctx context.Context, change func() error) error {
	for began := time.Now(); ; {
		err := r.inTurn(change)
		if !errors.Is(err, kerr.ReplicaNotAvailable) {
			return err
		}
		if time.Since(began) > catchUpWait {
			return wire.Errorf(kerr.RequestTimedOut, "nothing was changed, as %v", err)
		}
		select {
		case <-time.After(catchUpPoll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *reign) changeVoters(call *api.Call, change wire.VoterChange) (reply wire.VoterChanged, err error) {
	err = r.inTurn(func() (err error) {
		if change.Remove {
			reply, err = r.removeMember(call.Context(), change)
		} else {
			reply, err = r.addVoter(call.Context(), change)
		}
		return err
	})
	return reply, err
}

func (r *reign) removeMember(ctx context.Context, change wire.VoterChange) (wire.VoterChanged, error) {
	voter, observers := r.findMembers(change.Node)
	if voter != nil && matches(*voter, change.Directory) {
		return r.removeVoter(ctx, *voter, change.DryRun, true)
	}
	observer := r.findObserver(observers, change.Directory)
	if observer == nil {
		return wire.VoterChanged{}, r.voterNotFound(change.Node, change.Directory)
	}
	reply := wire.VoterChanged{Directory: observer.Directory, Voters: r.node.Voters()}
	if change.DryRun {
		return reply, nil
	}
	return reply, r.dropObservers(*observer)
}

func (r *reign) voterNotFound(id int32, directory metadata.UUID) error {
	if voter, _ := r.findMembers(id); voter != nil {
		return wire.Errorf(kerr.VoterNotFound, "voter %d has directory %v, not %v", id, voter.Directory, directory)
	}
	return wire.Errorf(kerr.VoterNotFound, "node %d is not in the set of voters %v", id, r.node.Voters())
}

func (r *reign) checkVoterKey(cluster *string, id int32, directory metadata.UUID) error {
	switch {
	case cluster != nil && *cluster != r.clusterID:
		return wire.Errorf(kerr.InconsistentClusterID, "the given id %.64q doesn't match the cluster id %q", *cluster, r.clusterID)
	case id < 0 || directory == metadata.UUID{}:
		return wire.Errorf(kerr.InvalidRequest, "the request has no valid voter: node ID %d, directory %v", id, directory)
	}
	return nil
}

// addRaftVoter always answers once the change has committed. The address is the one that the controller
// itself advertises, which is what Kafka's voters also come to.
func (r *reign) addRaftVoter(call *api.Call, req *kmsg.AddRaftVoterRequest) (kmsg.Response, error) {
	if err := r.checkVoterKey(req.ClusterID, req.VoterID, req.VoterDirectoryID); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(req.Listeners, func(l kmsg.AddRaftVoterRequestListener) bool {
		return strings.EqualFold(l.Name, r.cfg.ControllerListener)
	}) {
		return nil, wire.Errorf(kerr.InvalidRequest, "the request has no endpoint for the controllers' listener %s", r.cfg.ControllerListener)
	}
	return req.ResponseKind(), r.patiently(call.Context(), func() error {
		reply, err := r.addVoter(call.Context(), wire.VoterChange{Node: req.VoterID, Directory: req.VoterDirectoryID})
		if reply.WasVoter && !errors.Is(err, kerr.NotController) {
			err = wire.Errorf(kerr.DuplicateVoter, "node %d is already part of the set of voters %v", req.VoterID, reply.Voters)
		}
		return err
	})
}

func (r *reign) removeRaftVoter(call *api.Call, req *kmsg.RemoveRaftVoterRequest) (kmsg.Response, error) {
	if err := r.checkVoterKey(req.ClusterID, req.VoterID, req.VoterDirectoryID); err != nil {
		return nil, err
	}
	return req.ResponseKind(), r.patiently(call.Context(), func() error {
		voter, _ := r.findMembers(req.VoterID)
		// A founder that never showed up has no directory to name.
		if voter == nil || voter.Directory != req.VoterDirectoryID && voter.Directory != (metadata.UUID{}) {
			return r.voterNotFound(req.VoterID, req.VoterDirectoryID)
		}
		_, err := r.removeVoter(call.Context(), *voter, false, false)
		return err
	})
}

func (r *reign) unregisterController(_ *api.Call, req *kmsg.UnregisterControllerRequest) (kmsg.Response, error) {
	return req.ResponseKind(), r.inTurn(func() error {
		switch voter, observers := r.findMembers(req.ControllerID); {
		case req.ControllerID == r.cfg.NodeID:
			return wire.Errorf(kerr.InvalidRequest, "Controller cannot unregister itself while it is active.")
		case voter != nil:
			return wire.Errorf(kerr.InvalidRequest, "Controller %d is a voter: remove it from the quorum first.", req.ControllerID)
		case len(observers) == 0:
			return wire.Errorf(kerr.ControllerIDNotRegistered, "Controller ID %d is not currently registered.", req.ControllerID)
		default:
			return r.dropObservers(observers...)
		}
	})
}
