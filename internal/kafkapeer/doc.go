// Package kafkapeer runs Apache Kafka, as the oracle of the interoperability tests and the rival in
// the benchmark. It needs Java 17 or later, and Maven the first time; nothing in the product imports it.
//
// The jars are kept in the user's cache directory. A directory there appears by rename and never
// changes afterwards, so any number of processes may fetch and use it at once.
package kafkapeer
