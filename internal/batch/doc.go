// Package batch reads, checks and builds Kafka's record batches (magic 2), which
// are the same bytes on the wire and on disk. It knows no wire error codes.
//
// A batch that passes Validate can be read by any Kafka client, numbers its
// records from 0 without gaps, and states its true maximum timestamp.
//
// Compressed records are streamed through a small window, so a batch costs the
// codec's working memory and not its expanded size. Validate and FirstAtOrAfter
// wait for a turn to use that memory: one per CPU, or the single turn for batches
// that need more than 8 MiB. Recompression streams too, under the same turns. A turn is
// never held while the caller's code runs or while waiting for another. Decoders and
// encoders are made on first use and pooled, so an idle process holds none. The
// package starts no goroutine.
package batch
