// Package balance plans the moves of a drain or a rebalance. It is pure: the same
// cluster gives the same plan.
//
// A plan is a local search, whose aims in order are: replicas of a partition in as many racks as
// can be, even numbers of replicas, even bytes, and even numbers of preferred leaders. Each step serves
// one aim and harms no earlier one, so the search ends. Whether a step exists depends on the placement
// alone, so a cluster that has followed a plan needs no other. The steps of one partition make one move.
//
// No plan changes a replication factor, gives a replica to a broker that is not Open, or narrows
// a partition's spread over racks, unless a drain leaves no other choice.
package balance
