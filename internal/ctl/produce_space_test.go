package ctl

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/kontikitest"
)

func TestALateLineIsBlamedOnItsLeadersFullDisk(t *testing.T) {
	t.Parallel()
	c := kontikitest.Start(t, kontikitest.Options{Brokers: 1, Properties: map[string]string{"kontiki.disk.reserve.bytes": "1000000000000000000"}})
	u := newUser(t, c)
	u.expect("topic create orders", "", 0)
	u.await("topic describe orders", `(?m)^0 +1 `)
	_, address, _ := strings.Cut(u.bootstrap, "=")
	client, err := kgo.NewClient(kgo.SeedBrokers(address))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	var flags produceFlags
	flags.conn.timeout = time.Minute
	if why := flags.whyLate(t.Context(), newAdmin(client), "orders", 0); !strings.HasPrefix(why, "the disk of its leader, broker 1, is full (/") {
		t.Errorf("the cause is given as %q", why)
	}
}
