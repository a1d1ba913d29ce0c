package decide

import (
	"fmt"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

// Decision is records that commit together, and the answer to give once they have.
type Decision[R any] struct {
	Records []metadata.Record
	// Reply has the refusals for which Kafka's protocol has error codes.
	Reply R
	// Err refuses the request as a whole, in place of Reply. Any Records still commit.
	Err error
	// Reason is for the log: why Reply refuses a broker, since the replies to brokers
	// have no room for a message.
	Reason error
}

// Order is the Decision on a request whose only answer is success or Err.
type Order = Decision[struct{}]

func refuse[R any](err error) Decision[R] { return Decision[R]{Err: err} }

// after is img with more records, for deciding what follows from them.
func after(img *metadata.Image, records ...metadata.Record) *metadata.Image {
	next, _, err := img.Apply(records)
	if err != nil {
		panic(fmt.Sprintf("decide: a record does not fit the image that it was made for: %v", err))
	}
	return next
}

// inForce lays the cluster's defaults over the controller's file.
func inForce(img *metadata.Image, cfg *config.Config) *config.Config {
	return cfg.WithDynamic(img.ClusterConfig(), nil)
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
