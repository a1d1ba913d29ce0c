// Package certs turns Kafka's ssl.* settings into TLS configurations, and certificates into principals.
//
// Each new connection reads the files of its key store and trust store, and parses one only if its
// bytes have changed. A file that cannot be used is logged once, and what it held before stays in
// use. Sessions are never resumed, so no connection is admitted on trust that has been withdrawn.
//
// The package starts no goroutine, and everything in it is safe for concurrent use. A lock is taken
// only while a changed file is parsed. No error repeats a password or any part of a key.
package certs
