// Package fuzz sends generated requests, whole and mangled, to real processes whose memory is capped.
//
// Go's fuzzer cannot see into another process, so there is no coverage to steer by. The generator knows the
// protocol instead, and reuses the IDs and epochs that replies hand out, which takes it past the first checks.
package fuzz
