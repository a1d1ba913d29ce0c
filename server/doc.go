// Package server is the broker: it opens the storage, registers with the quorum,
// follows the metadata, and serves Kafka's protocol.
//
// Another module cannot call Start: Options needs a *config.Config, and that package is
// under internal/, as are the types of Options.FS and Options.Remote. To run a broker from
// elsewhere, use package kontikitest or the kbroker program.
//
// # Where to read
//
// apis.go lists every API, and each api_*.go has the handlers of one family. A handler translates,
// and calls the package that owns the rule. broker.go starts the broker, membership.go registers it,
// publishers.go lists what acts on each image of the metadata, and stop.go ends it.
//
// # Order
//
// The order of start-up carries its safety. Logs are recovered before the broker
// registers; no image is published until it holds that registration; the broker
// is unfenced only after such an image; and only then are clients let in. A stop
// runs the other way: leadership is handed over, serving ends, the logs are
// synced, and the mark of a clean shutdown is written last.
//
// Each restore of the metadata from a backup begins a generation, and requests go only to
// controllers of the generation on the broker's disks. One of a later generation stops
// the broker, which reports its logs before it closes them and ends with ErrRestored.
//
// A disk that hangs ends the broker at once. That stop alone waits for no goroutine.
//
// # Goroutines
//
// The metadata observer, on which all publishers run; the membership loop; the supplier of
// producer IDs; the watches for pauses, failed directories and hung disks; short-lived ones that
// create topics and check the advertised addresses; and the one that waits to stop
// them all. No lock here is held while taking another.
package server
