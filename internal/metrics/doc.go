// Package metrics declares every metric of a node, and serves them over HTTP with
// the node's liveness and readiness.
//
// A name in the catalog is a promise for good. docs/metrics.md is generated from it.
//
// A node without an HTTP listener has a nil Endpoint, and counts nothing on its hot
// paths. Whatever a node knows anyway is read by a Source when a scrape asks for it,
// so nothing here is periodic.
//
// An Endpoint owns the goroutines of its HTTP server. Sources run on those, several
// scrapes at once, and the package holds no lock while they do.
package metrics
