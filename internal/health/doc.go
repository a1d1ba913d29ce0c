// Package health says what is wrong with a cluster and what to do about it.
//
// Any node answers Describe from its own image, with or without a quorum. The
// answer is a summary whose size does not grow with the number of partitions.
// Diagnose turns the answers of several nodes into findings. Nothing here has I/O,
// a clock or a lock.
package health
