package checkpoint

// ScrubFile holds a store's Scrub, in each of its directories.
const ScrubFile = "kontiki-scrub"

// Scrub is how far the background scrub has come. Times are in Unix milliseconds.
type Scrub struct {
	_ struct{} `cbor:",toarray"`
	// Saves tells the latest of several files.
	Saves int64
	// LastBegan is when the latest whole pass began, and Began when the present one did. Either may be 0.
	LastBegan, Began int64
	// The present pass has checked the logs that sort before this one, and this one below Offset.
	Name      string
	Partition int32
	Offset    int64
}

// Encode returns the contents of ScrubFile.
func (s Scrub) Encode() []byte { return seal(s) }

// DecodeScrub reads what Encode wrote.
func DecodeScrub(data []byte) (Scrub, error) { return unseal[Scrub](data) }
