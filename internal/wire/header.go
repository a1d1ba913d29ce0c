package wire

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// SizeBytes is the length of the size that precedes every frame.
const SizeBytes = 4

// RequestHeader is what precedes a request's body.
type RequestHeader struct {
	Key, Version  int16
	CorrelationID int32
	// ClientID aliases the frame, and is nil if the client sent null.
	ClientID []byte
}

// firstFlexible is, for each of Kafka's keys, the first version with tagged fields.
var firstFlexible = func() (versions [kmsg.MaxKey + 1]int16) {
	for key := range versions {
		versions[key] = math.MaxInt16
		req := kmsg.RequestForKey(int16(key))
		if req == nil {
			continue
		}
		for v := req.MaxVersion(); v >= 0; v-- {
			if req.SetVersion(v); req.IsFlexible() {
				versions[key] = v
			}
		}
	}
	return versions
}()

// IsOwn reports whether key is in the range of Kontiki's own requests.
func IsOwn(key int16) bool { return key >= KeyFetchMetadata }

func hasRequestTags(key, version int16) bool {
	return IsOwn(key) || key >= 0 && int(key) < len(firstFlexible) && version >= firstFlexible[key]
}

// A client must be able to read an ApiVersions reply before it knows the
// server's versions, so that header never has tags (KIP-511).
func hasResponseTags(key, version int16) bool {
	return key != int16(kmsg.ApiVersions) && hasRequestTags(key, version)
}

// ParseRequestHeader splits a frame, without its size, into header and body. It
// does not judge the key or version: an unknown key is read as having no tags.
// On an error the header holds the fields that came before the fault.
func ParseRequestHeader(frame []byte) (h RequestHeader, body []byte, err error) {
	r := kbin.Reader{Src: frame}
	h.Key, h.Version, h.CorrelationID = r.Int16(), r.Int16(), r.Int32()
	idBytes := int(r.Int16())
	switch {
	case !r.Ok():
		return h, nil, fmt.Errorf("a request of %d bytes is shorter than its header", len(frame))
	case idBytes > len(r.Src):
		return h, nil, fmt.Errorf("the request header claims a client ID of %d bytes, but only %d follow", idBytes, len(r.Src))
	case idBytes >= 0:
		h.ClientID = r.Span(idBytes)
	}
	if hasRequestTags(h.Key, h.Version) && !skipTags(&r) {
		return h, nil, fmt.Errorf("the tagged fields of the request header overrun its %d-byte frame", len(frame))
	}
	return h, r.Src, nil
}

// AppendResponseHeader appends the header, without a size, that answers h.
func AppendResponseHeader(dst []byte, h RequestHeader) []byte {
	dst = kbin.AppendInt32(dst, h.CorrelationID)
	if hasResponseTags(h.Key, h.Version) {
		dst = append(dst, 0)
	}
	return dst
}

// ParseResponseHeader splits the answer, without its size, to a request of the
// given key and version.
func ParseResponseHeader(frame []byte, key, version int16) (correlationID int32, body []byte, err error) {
	r := kbin.Reader{Src: frame}
	correlationID = r.Int32()
	if !r.Ok() || hasResponseTags(key, version) && !skipTags(&r) {
		return 0, nil, fmt.Errorf("a reply of %d bytes is shorter than its header", len(frame))
	}
	return correlationID, r.Src, nil
}

// AppendResponse appends the whole frame that answers h with resp, in resp's version.
func AppendResponse(dst []byte, h RequestHeader, resp kmsg.Response) []byte {
	start := len(dst)
	dst = resp.AppendTo(AppendResponseHeader(append(dst, make([]byte, SizeBytes)...), h))
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-SizeBytes))
	return dst
}

func skipTags(r *kbin.Reader) bool {
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
	return r.Ok()
}
