// Package sasl has both sides of the mechanisms PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and
// OAUTHBEARER. It knows nothing of connections or of Kafka's requests.
//
// A login for a user who does not exist takes the same steps, does the same work and ends with
// the same words as one with a wrong password. No error holds a password, a proof or a token.
//
// A Server with OAUTHBEARER has a goroutine that refreshes its keys, which Close waits for. A client
// has one while it fetches a token. No lock is held across I/O.
package sasl
