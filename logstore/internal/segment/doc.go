// Package segment reads a log segment, keeps its sparse offset and time indexes in Kafka's
// formats, and finds its damage. It has no locks and starts no goroutines.
//
// A View is a segment at one moment, and all else starts from one:
//
//   - A Scanner walks the batches, and stops with a CorruptionError at the first that is bad.
//   - A Check goes on past bad batches, and so sorts the whole file into good ones and Holes.
//   - An Audit holds the index files against the batches that a Check has found.
//
// An index is only a hint. Every entry is checked against the batch that it
// points to before it is used, and a mismatch is ErrBadIndex. An index that has
// merely lost entries makes lookups scan further, never skip.
package segment
