package metadata

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// maxTopicNameBytes leaves room for the partition's number in a folder's name.
const maxTopicNameBytes = 249

// CheckTopicName says why name cannot be a topic's, or nil if it can.
func CheckTopicName(name string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	switch {
	case name == "":
		return errors.New("a topic name cannot be empty")
	case name == "." || name == "..":
		return fmt.Errorf("a topic name cannot be %q", name)
	case len(name) > maxTopicNameBytes:
		return fmt.Errorf("the topic name is %d characters long; the limit is %d", len(name), maxTopicNameBytes)
	case strings.ContainsFunc(name, illegal):
		return fmt.Errorf("topic name %q has characters other than ASCII letters, digits, '.', '_' and '-'", name)
	}
	return nil
}

// IsInternalTopic reports whether name is one that Kafka keeps for its coordinators.
func IsInternalTopic(name string) bool {
	return name == "__consumer_offsets" || name == "__transaction_state" || name == "__share_group_state"
}

// Address is the endpoint as host:port.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(e.Port)) }
