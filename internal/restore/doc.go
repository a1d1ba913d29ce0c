// Package restore holds what kctl, brokers and controllers share to bring back a
// cluster whose quorum is lost: the backup file, and the requests of a restore.
//
// A restore has three steps. New controllers are given a backup and the number of
// a new generation, and begin it as pending. Each broker that meets them stops
// serving and reports its logs. On the operator's word, one decision then builds
// the topics from the backup and the reports, and the brokers start afresh.
//
// Nodes of different generations exchange nothing but these requests. The package
// has no locks or goroutines. docs/formats/backup.md describes the files.
package restore
