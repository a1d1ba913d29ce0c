package bank

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

const (
	longTimeout  = 10 * time.Minute // It outlasts every wait, so only a successor ends such a transaction.
	shortTimeout = 2 * time.Second
)

// Run takes a bank of one client through every kind of fault, on a cluster of its own
// at a level of transaction.version.
func Run(t testing.TB, client Client, transactionVersion int16) {
	t.Helper()
	properties := properties()
	properties["kontiki.feature.max.levels"] = fmt.Sprint("transaction.version=", transactionVersion)
	properties["transaction.state.log.num.partitions"], properties["offsets.topic.num.partitions"] = "3", "3"
	cluster := rig.Start(t, rig.Options{Properties: properties})
	awaitTransactionVersion(t, cluster, transactionVersion)
	b := open(t, cluster, client)
	ann, bob := b.hire("ann", longTimeout), b.hire("bob", shortTimeout)
	b.awaitProgress()

	t.Log("a transaction outlives its coordinator")
	b.awaitFullISRs()
	broker := b.transactionCoordinator("ann")
	ann.Hold(Credited)
	cluster.Kill(broker)
	ann.Release()
	b.awaitProgress()

	t.Log("a teller sleeps through its timeout with offsets pending, while the broker returns")
	bob.pause(Offered)
	cluster.Start(broker)
	bob.resumeAsZombie()
	b.awaitProgress()

	t.Log("a teller is replaced in its sleep, and wakes to write its credits")
	zombie := ann
	zombie.pause(Debited)
	ann = b.hire("ann", longTimeout)
	zombie.resumeAsZombie()
	zombie.kill()
	b.awaitProgress()

	t.Log("a teller dies with offsets pending, and so does the broker that has them")
	b.awaitFullISRs()
	broker = b.groupCoordinator()
	ann.Hold(Offered)
	ann.kill()
	cluster.Kill(broker)
	ann = b.hire("ann", longTimeout)
	b.awaitProgress()

	t.Log("a teller dies as it commits, while the broker returns")
	cluster.Start(broker)
	ann.Hold(Offered)
	ann.Release()
	ann.kill()
	b.hire("ann", longTimeout)
	b.awaitProgress()
	b.Verify()
}

// awaitTransactionVersion makes sure of the protocol, which clients choose by the level that brokers announce.
func awaitTransactionVersion(t testing.TB, cluster *rig.Cluster, level int16) {
	t.Helper()
	client := cluster.Client(franzOptions(cluster.Bootstrap())...)
	defer client.Close()
	for _, id := range cluster.BrokerIDs() {
		rig.Eventually(t, fmt.Sprint("transaction.version ", level), func() error {
			req := kmsg.NewPtrApiVersionsRequest()
			req.ClientSoftwareName, req.ClientSoftwareVersion = "bank", "1"
			resp, err := req.RequestWith(t.Context(), client.Broker(int(id)))
			if err == nil && !slices.ContainsFunc(resp.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
				return f.Name == "transaction.version" && f.MaxVersionLevel == level
			}) {
				err = fmt.Errorf("broker %d answers with code %d and %+v", id, resp.ErrorCode, resp.FinalizedFeatures)
			}
			return err
		})
	}
}
