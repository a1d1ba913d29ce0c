package decide

import (
	"fmt"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

// Decision is records that commit together, and the reply to send once they
// have. A refusal is in the reply's error codes.
type Decision[R any] struct {
	Records []metadata.Record
	Reply   R
	// Refusal is for the log: why a broker's request was refused as a whole, since
	// the replies to brokers have no room for a message.
	Refusal error
}

// after is img with one more record, for deciding what follows from that record.
func after(img *metadata.Image, r metadata.Record) *metadata.Image {
	next, _, err := img.Apply([]metadata.Record{r})
	if err != nil {
		panic(fmt.Sprintf("decide: a record does not fit the image that it was made for: %v", err))
	}
	return next
}

// inForce lays the cluster's defaults over the controller's file.
func inForce(img *metadata.Image, cfg *config.Config) *config.Config {
	return cfg.WithDynamic(img.ClusterConfig(), nil)
}

// convertIDs goes between the protocol's plain numbers and broker IDs.
func convertIDs[To, From ~int32](from []From) []To {
	to := make([]To, len(from))
	for i, id := range from {
		to[i] = To(id)
	}
	return to
}

// distinct returns the first item with each key, in order, and how many items have each key.
func distinct[T any, K comparable](items []T, key func(T) K) ([]T, map[K]int) {
	var first []T
	counts := map[K]int{}
	for _, item := range items {
		k := key(item)
		if counts[k]++; counts[k] == 1 {
			first = append(first, item)
		}
	}
	return first, counts
}

// compareBools orders false before true.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
