package ctl

import (
	"context"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
)

func TestTheRemedyFitsWhyNoBrokerAnswered(t *testing.T) {
	for _, c := range []struct {
		address string
		cause   error
		want    string
	}{
		{defaultBroker, syscall.ECONNREFUSED, "`kctl dev`; if only its broker 1 is down, pass --bootstrap-server localhost:9093"},
		{"b1:9092", syscall.ECONNREFUSED, "check --bootstrap-server, and that the broker runs"},
		{defaultBroker, context.DeadlineExceeded, "`kctl cluster health --bootstrap-controller HOST:PORT`"},
		{"c1:9093", wire.Errorf(kerr.MismatchedEndpointType, "it is a controller"), "give --bootstrap-server the port of a broker's listener"},
	} {
		if err := unreachable("broker", "--bootstrap-server", noAnswer{[]string{c.address}, []error{c.cause}}); !strings.HasSuffix(err.Error(), c.want) {
			t.Errorf("got %q, want it to end in %q", err, c.want)
		}
	}
}
