// Package decide holds the controller's decisions. Each is a pure function from
// an image and a request to records and a reply: new IDs and facts about
// liveness come in as arguments. The caller decides on an image that includes
// all earlier decisions, commits the records as one entry, and only then replies.
//
// Every decision alters a partition by way of a change (partition.go), whose record
// method sets the epochs, and picks leaders with the functions of election.go.
// The ISR is the replicas in sync; metadata.Partition explains the two ELRs.
//
// After every decision, for each partition:
//   - every member of the ISR is active, and there is a leader if there is an ISR;
//   - every member of the ISR and ELR holds all committed records, unless the
//     leader was elected from outside them;
//   - the ELR and last known ELR are empty while the ISR has its minimum size;
//   - any change raises the partition epoch, and a change of leader, to none as
//     well, raises the leader epoch, as does a move that removes a replica or
//     changes the minimum ISR;
//   - a move that could finish has finished, but for one that waited for a lease
//     to end, which TendMoves finishes;
//   - only a move has a throttle.
//
// Each move of a running plan is queued, running, done or skipped, and only one of them.
// A lease that belongs to the roll exists only while the roll does.
package decide
