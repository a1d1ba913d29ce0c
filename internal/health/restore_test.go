package health

import (
	"testing"

	"github.com/kontiki-log/kontiki/metadata"
)

func TestARestoreShowsUntilItsTopicsAreConfirmed(t *testing.T) {
	topic := metadata.UUID{1}
	img := metadata.Empty()
	apply := func(records ...metadata.Record) Facts {
		t.Helper()
		var err error
		if img, _, err = img.Apply(records); err != nil {
			t.Fatal(err)
		}
		return Facts{Leader: 101, Census: takeCensus(img)}
	}
	wantFindings(t, apply(metadata.SetGeneration{Generation: metadata.Generation{Number: 9, Pending: true}}), "problem restore-pending [] []")
	wantFindings(t, apply(
		metadata.SetGeneration{Generation: metadata.Generation{Number: 9}},
		metadata.RegisterBroker{Broker: metadata.Broker{ID: 1}},
		metadata.CreateTopic{ID: topic, Name: "t"},
		metadata.SetPartition{Topic: topic, State: metadata.Partition{Replicas: ids{1, 2}, ISR: ids{1, 2}, Leader: 1}},
		metadata.SetUnconfirmed{Topic: topic, Unconfirmed: true},
	), "warning settings-unconfirmed [] [t]")
	wantFindings(t, apply(metadata.SetUnconfirmed{Topic: topic}))
}
