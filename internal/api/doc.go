// Package api serves Kafka's protocol over the reactor, for brokers and
// controllers alike: headers, versions, decoding, error replies and forwarding.
// One table of Routes says what a process serves, and ApiVersions is derived
// from it.
//
// A request enters in dispatch.go. It passes the login (login.go), its Route's decoder
// (route.go, layout.go), the quotas (quotas.go) and its Rule (rule.go), and then reaches its
// handler as a Call (call.go). errors*.go build the reply that refuses a whole request.
//
// As in Kafka, a request that cannot be decoded, or whose key or version is not
// served, closes its connection after the earlier ones have been answered.
//
// Every request, direct or out of an Envelope, passes through Server.start with
// its Call, which names the listener and the principal. A check that applies to
// all APIs belongs there.
//
// On a listener with SASL, nothing but ApiVersions and the login reaches Server.start until the
// login has succeeded, nor anything but SaslHandshake once the session has expired.
//
// A decoded request is never reused, but its []byte fields alias the frame, which
// is freed when the Call proceeds or completes.
//
// Serving a request takes no lock. A Blocking request has a goroutine, as has one that
// a quota holds and each step of a login. Server.Close waits for those; all others
// belong to the reactor.
package api
