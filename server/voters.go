package server

import (
	"context"
	"slices"

	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/metadata"
)

// voterTracker keeps a broker's clients of the controllers pointed at the voters.
type voterTracker struct {
	*peer.Roster
	broker *Broker
	voters []metadata.Voter
	// saved is what the log directories hold for the next start.
	saved []string
}

func newVoterTracker(b *Broker) *voterTracker {
	t := &voterTracker{Roster: peer.NewRoster(b.config.ControllerAddresses()), broker: b, saved: datadir.KnownVoters(b.config.LogDirs)}
	t.SetVoters(t.saved)
	return t
}

// Publish saves voters that the file does not name, since all that it names may be gone by the next start.
func (t *voterTracker) Publish(img *metadata.Image, _ metadata.Delta) {
	if slices.Equal(img.Voters(), t.voters) {
		return
	}
	t.voters = img.Voters()
	var addresses []string
	for _, v := range t.voters {
		addresses = append(addresses, v.Address)
	}
	t.SetVoters(addresses)
	inFile := t.broker.config.ControllerAddresses()
	addresses = slices.DeleteFunc(slices.Clone(addresses), func(address string) bool { return slices.Contains(inFile, address) })
	if slices.Equal(addresses, t.saved) {
		return
	}
	t.saved = addresses
	if err := datadir.SaveKnownVoters(t.broker.config.LogDirs, addresses); err != nil {
		t.broker.log.Warn("cannot save the voters' addresses: add them to controller.quorum.bootstrap.servers", "addresses", addresses, "error", err)
	}
}

// newQuorum returns a client of the controllers that admit lets in, with connections of its own.
func (b *Broker) newQuorum(admit func(context.Context, *peer.Conn) error) *peer.Quorum {
	dialer := b.dialer
	dialer.Admit, dialer.Security = admit, b.toControllers
	return dialer.Follow(b.voters.Roster)
}
