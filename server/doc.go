// Package server is the broker: it opens the storage, registers with the quorum,
// follows the metadata, and serves Kafka's protocol.
//
// The order of start-up carries its safety. Logs are recovered before the broker
// registers; no image is published until it holds that registration; the broker
// is unfenced only after such an image; and only then are clients let in. A stop
// runs the other way: leadership is handed over, serving ends, the logs are
// synced, and the mark of a clean shutdown is written last.
//
// Requests go only to controllers of the generation on the broker's disks. One of a
// later generation stops the broker, which reports its logs before it closes them
// and ends with ErrRestored.
//
// A disk that hangs ends the broker at once. That stop alone waits for no goroutine.
//
// apis.go lists every API. A handler translates, and calls the package that owns
// the rule.
//
// Goroutines: the metadata observer, on which all publishers run; the membership
// loop; the supplier of producer IDs; the watches for pauses, failed directories and hung disks;
// short-lived ones that
// create topics and check the advertised addresses; and the one that waits to stop
// them all. No lock here is held while taking another.
package server
