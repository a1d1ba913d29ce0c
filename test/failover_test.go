package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestEveryBrokerFailsInTurnUnderLoad(t *testing.T) {
	forEachOutage(t, func(t *testing.T, o outage) {
		s := newScenario(t, 6, rig.Options{Properties: shortTimeouts()})
		for _, id := range s.BrokerIDs() {
			o.begin(s, id)
			s.awaitReplaced(id)
			s.awaitProgress()
			o.end(s, id)
			s.awaitFullISR()
			s.awaitProgress()
		}
		s.verify()
	}, killed, frozen, stopped)
}

func TestEveryControllerFailsInTurnUnderLoad(t *testing.T) {
	forEachOutage(t, func(t *testing.T, o outage) {
		s := newScenario(t, 3, rig.Options{Properties: shortTimeouts()})
		for spared := s.ControllerIDs(); len(spared) > 0; {
			id := s.awaitActive(s.ControllerIDs()...).NodeID
			if !slices.Contains(spared, id) {
				id = spared[0]
			}
			spared = allBut(spared, id)
			o.begin(s, id)
			s.awaitActive(allBut(s.ControllerIDs(), id)...)

			// The two that are left must be able to replace a broker.
			broker := s.BrokerIDs()[len(spared)]
			s.Kill(broker)
			s.awaitReplaced(broker)
			s.awaitProgress()
			o.end(s, id)
			s.Start(broker)
			s.awaitFullISR()
		}
		s.awaitActive(s.ControllerIDs()...)
		s.awaitProgress()
		s.verify()
	}, killed, frozen, stopped)
}

func TestLeaderAndActiveControllerFailTogether(t *testing.T) {
	forEachOutage(t, func(t *testing.T, o outage) {
		s := newScenario(t, 3, rig.Options{Properties: shortTimeouts()})
		active := s.awaitActive(s.ControllerIDs()...).NodeID
		o.begin(s, active, 1)
		s.awaitReplaced(1)
		s.awaitProgress()
		o.end(s, active, 1)
		s.awaitFullISR()
		s.awaitProgress()
		s.verify()
	}, killed, frozen)
}

func TestR17BrokerHandsOverBeforeItExits(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 6, rig.Options{})
	s.Stop(1)
	s.must(s.checkReplaced(1))
	// A dead broker is replaced quickly too, but is then fenced for being dead.
	for _, id := range s.ControllerIDs() {
		s.wantNotLogged(id, ": fenced a broker")
	}
	s.wantNotLogged(1, "without a handover")
	s.awaitProgress()
	s.Start(1)
	s.verify()
}

func TestR17ControllerHandsOverBeforeItExits(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 3, rig.Options{})
	for round := range 3 {
		old := s.awaitActive(s.ControllerIDs()...)
		logged := map[int32]int{}
		for _, id := range s.ControllerIDs() {
			logged[id] = len(s.Log(id))
		}
		s.Stop(old.NodeID)
		states := s.voterStates(allBut(s.ControllerIDs(), old.NodeID))
		i := slices.IndexFunc(states, isActive)
		if i < 0 {
			t.Fatalf("controller %d has exited, and the rest say %+v", old.NodeID, states)
		}
		// A dead controller is replaced quickly too, but by one that found it gone.
		if log := s.Log(states[i].NodeID); strings.Contains(log[logged[states[i].NodeID]:], "the active controller is gone") {
			t.Errorf("controller %d took over only after controller %d had exited", states[i].NodeID, old.NodeID)
		}
		s.createTopic(fmt.Sprint("after-", round), 1)
		s.Start(old.NodeID)
	}
	s.awaitProgress()
	s.verify()
}

func TestBrokersServeWhileTheQuorumIsDown(t *testing.T) {
	forEachOutage(t, func(t *testing.T, o outage) {
		s := newScenario(t, 3, rig.Options{Properties: map[string]string{"kontiki.shutdown.timeout.ms": "500"}})
		o.begin(s, s.ControllerIDs()...)
		// This takes longer than a session, so it is no lease that keeps them serving.
		for _, id := range s.BrokerIDs() {
			s.AwaitLog(id, "cannot reach an active controller")
		}
		s.awaitProgress()
		s.pauseLoad()
		s.resumeLoad() // New clients, which need producer IDs.

		s.Stop(1)
		s.AwaitLog(1, "stopping without a handover")
		s.Start(1)
		o.end(s, s.ControllerIDs()...)
		s.awaitFullISR()
		s.awaitProgress()
		s.verify()
	}, killed, frozen)
}

func TestLastControllerStopsWithoutAQuorum(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 3, rig.Options{Properties: map[string]string{"kontiki.shutdown.timeout.ms": "500"}})
	active := s.awaitActive(s.ControllerIDs()...).NodeID
	rest := allBut(s.ControllerIDs(), active)
	s.freeze(rest...)
	s.Stop(active)
	s.awaitProgress()
	s.Thaw(rest...)
	s.awaitActive(rest...)
	s.verify()
}
