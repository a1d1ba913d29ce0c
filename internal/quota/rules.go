package quota

// Kind is what a quota limits.
type Kind uint8

// The kinds of quota.
const (
	Produce     Kind = iota // bytes
	Fetch                   // bytes
	RequestTime             // seconds, though Rules give it in percent
	Mutation                // partitions
	// Kinds is how many there are.
	Kinds
)

// String is Kafka's name for the quota.
func (k Kind) String() string {
	return [Kinds]string{"producer_byte_rate", "consumer_byte_rate", "request_percentage", "controller_mutation_rate"}[k]
}

// Match is how a quota's entity refers to a user, or to a client ID.
type Match uint8

// The ways to match.
const (
	Absent Match = iota
	ByDefault
	ByName
)

// Level is one of the eight forms of an entity.
type Level struct{ User, ClientID Match }

// precedence is Kafka's. The first level that has a quota of a kind decides that kind. Clients
// share an allowance if they agree in the parts that the level has, by name or by default.
var precedence = [...]Level{
	{ByName, ByName}, {ByName, ByDefault}, {ByName, Absent},
	{ByDefault, ByName}, {ByDefault, ByDefault}, {ByDefault, Absent},
	{Absent, ByName}, {Absent, ByDefault},
}

// Rules is the quotas at one moment. Two are == unless a quota may have changed between them.
type Rules interface {
	// At returns the quotas, by Kafka's names, that are set at exactly this level for a client.
	At(level Level, user, clientID string) map[string]float64
}
