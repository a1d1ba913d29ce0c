// Package docs holds the manual to the code: its links, the source that it names and its kctl
// lines. It also generates the reference of APIs; the other three are generated beside their sources.
package docs

//go:generate go test . ../../internal/config ../../internal/ctl ../../internal/metrics -run Reference -update
