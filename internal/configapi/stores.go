package configapi

import (
	"slices"
	"strconv"

	"github.com/kontiki-log/kontiki/internal/certs"
	"github.com/kontiki-log/kontiki/internal/config"
)

// withoutStores takes from a change of this node the edits that ask Kafka to read a key store or
// trust store again. Listeners do that by themselves, so what is left is to say whether they can.
func (n Node) withoutStores(c Change) (Change, error) {
	if c.Resource != (Resource{Broker, strconv.Itoa(int(n.File.NodeID))}) {
		return c, nil
	}
	var others []config.Edit
	var listeners []string
	for _, e := range c.Edits {
		switch listener, err := n.File.Restated(e); {
		case err != nil:
			return c, c.Refusal(err)
		case listener == "":
			others = append(others, e)
		case !slices.Contains(listeners, listener):
			listeners = append(listeners, listener)
		}
	}
	for _, listener := range listeners {
		if err := n.checkStores(listener); err != nil {
			return c, c.Refusal(err)
		}
	}
	c.Edits = others
	return c, nil
}

func (n Node) checkStores(listener string) (err error) {
	if s := n.File.Security(listener); s.TLS.KeyStore.IsSet() {
		_, err = certs.Check(s)
	} else { // A broker only dials the controllers' listener.
		_, err = certs.Client(s, nil)
	}
	return n.File.Conceal(err)
}
