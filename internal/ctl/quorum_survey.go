package ctl

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// voterView is what one voter says of itself while there is no leader to ask.
type voterView struct {
	ID           int32  `json:"id"`
	Address      string `json:"address"`
	Role         string `json:"role"`
	Epoch        *int32 `json:"epoch"`
	LogEndOffset *int64 `json:"logEndOffset"`
	Error        string `json:"problem,omitempty"`
}

func voterStatus(ctx context.Context, address string) (wire.VoterState, error) {
	client := dialerOf(ctx).Client(address)
	defer client.Close()
	return peer.Ask(ctx, client, wire.VoterStatus, struct{}{})
}

// findVoters returns none if no node answers. Brokers know the voters too.
func findVoters(ctx context.Context, addresses []string) []wire.VoterAddress {
	state, _ := firstAnswer(ctx, addresses, voterStatus)
	return state.Voters
}

// survey prints each voter's own view, and returns the error that sums them up.
func (f *quorumFlags) survey(cmd *cobra.Command, voters []wire.VoterAddress) error {
	ctx, cancel := context.WithTimeout(toControllers(cmd.Context()), f.timeout/2)
	defer cancel()
	views := make([]voterView, len(voters))
	var asking sync.WaitGroup
	for i, voter := range voters {
		asking.Go(func() { views[i] = askVoter(ctx, voter) })
	}
	asking.Wait()

	if f.asJSON {
		return errors.Join(diagnose(views), writeJSON(cmd.OutOrStdout(), map[string]any{"leaderId": nil, "voters": views}))
	}
	rows := table{{"NodeId", "Address", "Epoch", "LogEndOffset", "Role"}}
	for _, v := range views {
		role := v.Role
		if v.Error != "" {
			role += " (" + v.Error + ")"
		}
		rows = append(rows, []any{v.ID, v.Address, orAbsent(v.Epoch), orAbsent(v.LogEndOffset), role})
	}
	return errors.Join(diagnose(views), rows.write(cmd.OutOrStdout()))
}

func askVoter(ctx context.Context, voter wire.VoterAddress) voterView {
	view := voterView{ID: voter.ID, Address: voter.Address, Role: "Unreachable"}
	state, err := voterStatus(ctx, voter.Address)
	switch {
	case err != nil:
		view.Error = plainCause(err)
	case state.NodeID != voter.ID:
		view.Error = fmt.Sprintf("node %d answers there", state.NodeID)
	case voter.Directory != [16]byte{} && state.Directory != voter.Directory:
		view.Role, view.Error = state.Role, "it runs on a new disk, and cannot vote"
	default:
		view.Role, view.Epoch, view.LogEndOffset = state.Role, &state.Epoch, &state.LogEndOffset
	}
	return view
}

func diagnose(views []voterView) error {
	var missing []string
	for _, v := range views {
		if v.Error != "" {
			missing = append(missing, fmt.Sprintf("%d at %s", v.ID, v.Address))
		}
	}
	reached, majority := len(views)-len(missing), len(views)/2+1
	if reached < majority {
		return fmt.Errorf("no quorum: reached %d of %s, and a leader needs %d; start or reconnect %s",
			reached, count(len(views), "voter"), majority, strings.Join(missing, ", "))
	}
	return fmt.Errorf("no leader answered in time, though %d of %s did; try again in case of an election, then check that they can reach each other",
		reached, count(len(views), "voter"))
}
