// Package devcluster lays out the files of a cluster on one machine and runs its processes.
//
// The properties that it writes start Apache Kafka as well as Kontiki. Each
// Process has one goroutine, which ends when the process has been reaped.
package devcluster
