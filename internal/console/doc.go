// Package console serves a web page that shows a cluster. It only reads, and knows the
// cluster only through the Cluster interface, which kctl implements with its commands' own logic.
//
// Each kind of fact has a probe: one goroutine that takes a reading, rests, and takes the next,
// however many pages are open. A reading is immutable, and a failure replaces it, so a page never
// shows what is no longer known. Probes do not wait for each other. Only a topic's offsets, settings
// and records are read on request, a few at a time, and pages that ask alike share the answer.
//
// Pages are rendered here, by html/template. The script fetches the same page again and patches
// the differences in. Text from the cluster reaches a page only through the functions of text.go.
//
// Every mutex is a leaf. Serve returns once the probes have ended.
package console
