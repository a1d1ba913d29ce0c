package metadata

import (
	"fmt"
	"strings"
)

// maxTopicNameBytes leaves room for the partition's number in a folder's name.
const maxTopicNameBytes = 249

// LogName is the topic name under which Kafka's protocol knows the metadata log. No topic may take it.
const LogName = "__cluster_metadata"

// CheckTopicName says why name cannot be a topic's, or nil if it can. Its words
// are Kafka's, which scripts match on.
func CheckTopicName(name string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	invalid := func(format string, args ...any) error { return fmt.Errorf("Topic name is invalid: "+format, args...) }
	switch {
	case name == "":
		return invalid("the empty string is not allowed")
	case name == "." || name == "..":
		return invalid("'%s' is not allowed", name)
	case len(name) > maxTopicNameBytes:
		return invalid("the length of '%.300s' is longer than the max allowed length %d", name, maxTopicNameBytes)
	case strings.ContainsFunc(name, illegal):
		return invalid("'%s' contains one or more characters other than ASCII alphanumerics, '.', '_' and '-'", name)
	}
	return nil
}

// IsInternalTopic reports whether name is one that Kafka keeps for its coordinators.
func IsInternalTopic(name string) bool {
	return name == "__consumer_offsets" || name == "__transaction_state" || name == "__share_group_state"
}
