// Package quorum is the controller: one voter of the raft group that holds a
// cluster's metadata, and, while it leads, the one that decides every change.
//
// A request becomes a pure decision on the newest image, the decision's records
// become a raft entry, and the reply leaves once that has committed. Brokers are
// no raft members: they long-poll what has been applied.
//
// Nothing in memory outlives a term of leadership. Sessions, observers, reports
// on logs and links, and decisions in flight belong to a reign, which is built from the
// committed image when this node takes over and is dropped whole when it ends.
//
// A Controller owns six goroutines: one starts and ends reigns, one takes snapshots,
// one watches the feature levels, one makes it a voter if its file says so, one
// watches the disk, and one stops the rest. If the disk hangs, none is waited for.
// A reign waits for its own goroutines.
// Lock order: that of restarts, then the pipeline's, under which
// decisions run, then any other; all others are leaves.
package quorum
