// Package metadata is the state that controllers replicate and brokers follow:
// the records that change it, their stored encodings, and the Image that they
// add up to. It does no I/O of its own, reads no clock and starts no goroutine.
//
// A Record is one change, and an Entry is the records of one decision. Applying an
// entry to an Image gives the next image and a Delta, which says what differs.
// record.go lists the kinds of record; each is defined beside the state that it changes.
//
// An Image never changes, and neither does anything reached through one: its
// maps, slices and pointers are shared with other images, and any goroutine may
// read them without a lock. Applying a record hands its maps and slices over to
// the image. The same entries give the same image on every node.
//
// In every image, a topic's partitions are numbered from 0 without gaps; a
// partition's ISR, ELR and last known ELR are disjoint subsets of its replicas;
// its leader, if any, is in its ISR; and no epoch or producer ID goes back.
//
// Later releases add kinds of Record, and fields to structs. So a type switch on a
// Record needs a default, and a struct literal must name its fields. Settings and
// quotas are held by name, and a new one changes nothing here.
//
// docs/formats/metadata.md describes the encodings.
package metadata
