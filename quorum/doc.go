// Package quorum is the controller: one voter of the raft group that holds a
// cluster's metadata, and, while it leads, the one that decides every change.
//
// A request finds its handler in apis.go. The handler gives a pure decision to
// answer.go, which runs it on the newest image, has raft commit its records as one
// entry, and only then replies. Brokers are no raft members: they long-poll what has
// been applied, in api_feed.go. The parts are under internal:
//
//	decide     every decision, from an image and a request to records and a reply
//	pipeline   puts decisions in order, and waits for their commit
//	machine    applies committed entries, and keeps the recent ones for brokers
//	sessions   which brokers are alive
//	audience   how far each broker has followed the log
//	elector    the elections that nobody asks for
//	consensus  the raft member, with its store and its transport
//
// A reign is one spell as the active controller, and nothing in memory outlives it.
// Sessions, observers, reports on logs and links, and decisions in flight belong to the
// reign, which is built from the committed image when this node takes over and is dropped
// whole when it ends. So a method of reign runs only on the active controller, and a
// method of Controller on any.
//
// A Controller owns six goroutines: one starts and ends reigns, one takes snapshots,
// one watches the feature levels, one makes it a voter if its file says so, one
// watches the disk, and one stops the rest. If the disk hangs, none is waited for.
// A reign waits for its own goroutines.
//
// Lock order: reign.censusMu, then the pipeline's, under which decisions run, then any
// other; all others are leaves.
package quorum
