// Bench races Kontiki against Apache Kafka, prints the figures as Markdown and draws them as SVG.
// docs/benchmark.md gives the method; `make bench BENCH=-help` lists the flags.
//
// Systems run one after the other, and workloads one at a time, in the order of the table in
// workloads.go. A family of workloads has a file of its own. A workload never knows which system it
// measures, checks that what was acknowledged can be read back, and waits for its goroutines.
// The runner owns the cluster, and replaces it after a workload that failed or spoilt it.
// A workload that Kontiki runs alone is held to limits in place of targets, and may start processes of its own.
package main
