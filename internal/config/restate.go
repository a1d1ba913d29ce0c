package config

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// isOfStore reports whether a setting is one of those that Kafka's operators alter to have a store read again.
func isOfStore(setting string) bool {
	return strings.HasPrefix(setting, "ssl.keystore.") || strings.HasPrefix(setting, "ssl.truststore.") || setting == sslKeyPassword.Name
}

// Restated judges an edit of a listener's key store or trust store, and returns that listener, or
// nothing for any other edit. The edit must say what the file says: the metadata holds no such
// settings, since it is no place for passwords, and a node needs its stores to reach it.
// A password is ignored, as the stores are opened with the file's.
func (c *Config) Restated(e Edit) (listener string, err error) {
	p := splitPrefix(e.Name)
	d := nodeSetting(e.Name)
	if d == nil || p.listener == "" || !isOfStore(p.setting) {
		return "", nil
	}
	listener = strings.ToUpper(p.listener)
	if !c.Security(listener).UsesTLS() {
		return listener, fmt.Errorf("node %d has no listener named %s that uses TLS: correct the name", c.NodeID, quote(listener))
	}
	if e.Op == kmsg.IncrementalAlterConfigOpDelete {
		return listener, nil
	}
	// No answer depends on a secret, or a caller could test guesses.
	isSet := e.Op == kmsg.IncrementalAlterConfigOpSet
	switch {
	case isSet && strings.HasSuffix(d.Name, ".password"):
		return listener, nil
	case d.isSecret():
		return listener, fmt.Errorf("%s cannot be changed live: change node %d's file and restart the node", e.Name, c.NodeID)
	}
	_, inFile := view{Config: c, listener: listener}.find(d)
	if text, remedy := d.judge(e.Value); !isSet || remedy != "" || text != inFile {
		return listener, fmt.Errorf("%s can be set live only to what node %d's file has: write the new store over the old one, which takes effect at once, or change the file and restart the node",
			e.Name, c.NodeID)
	}
	return listener, nil
}
