package decide

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kontiki-log/kontiki/metadata"
)

// convertIDs goes between the protocol's plain numbers and broker IDs.
func convertIDs[To, From ~int32](from []From) []To {
	to := make([]To, len(from))
	for i, id := range from {
		to[i] = To(id)
	}
	return to
}

// without is a new list of the ids that are not gone, in their order.
func without(ids []metadata.BrokerID, gone ...metadata.BrokerID) []metadata.BrokerID {
	var kept []metadata.BrokerID
	for _, id := range ids {
		if !slices.Contains(gone, id) {
			kept = append(kept, id)
		}
	}
	return kept
}

func countAmong(ids, some []metadata.BrokerID) (n int) {
	for _, id := range ids {
		if slices.Contains(some, id) {
			n++
		}
	}
	return n
}

func joinIDs(ids []metadata.BrokerID) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(int(id))
	}
	return strings.Join(texts, ", ")
}

func containsAll(all, some []metadata.UUID) bool {
	return !slices.ContainsFunc(some, func(id metadata.UUID) bool { return !slices.Contains(all, id) })
}
