// Package wire holds the parts of Kafka's protocol that kmsg leaves out:
// headers, framing, a Fetch encoder that leaves the records in their files,
// errors that carry a Kafka code, and Kontiki's own requests.
//
// A frame is a 4-byte big-endian size, then a header, then a body. Nothing here
// does I/O or keeps state, and parsed slices alias their input.
package wire
