package accessapi

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
)

const (
	// maxChanges is Kafka's limit on the records of one request.
	maxChanges = 10_000
	// maxNameBytes applies to principals, users, client IDs, hosts and the names of resources.
	maxNameBytes = 4096

	// These bound the metadata, which every node holds in memory.
	maxACLs          = 1_000_000
	maxCredentials   = 200_000
	maxQuotaEntities = 200_000
)

func invalid(format string, args ...any) error {
	return wire.Errorf(kerr.InvalidRequest, format, args...)
}

func checkLength(what, name string) error {
	if len(name) > maxNameBytes {
		return invalid("The %s has %d bytes, and the limit is %d", what, len(name), maxNameBytes)
	}
	return nil
}

func checkChanges(n int) error {
	if n > maxChanges {
		return wire.Errorf(kerr.PolicyViolation, "The request has %d changes, and the limit is %d: send them in parts", n, maxChanges)
	}
	return nil
}

func checkRoom(what string, present, limit int) error {
	if present >= limit {
		return wire.Errorf(kerr.PolicyViolation, "There are %d %s, which is the limit: remove those that are not needed", limit, what)
	}
	return nil
}
