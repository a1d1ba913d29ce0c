package wire

import (
	"bytes"
	"fmt"
	"math"

	"github.com/fxamacker/cbor/v2"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Keys of Kontiki's own requests. They are never advertised to clients.
const (
	KeyFetchMetadata int16 = 10000 + iota
	KeyFetchMetadataSnapshot
	KeyVoterStatus
	KeyReportLogs
	KeyWakeFetch
)

// Own describes one of Kontiki's own requests, with body Q and reply body A.
// It travels under Kafka's flexible headers, and its bodies are CBOR maps with
// integer keys, so that a later release can add fields.
type Own[Q, A any] struct {
	Key  int16
	Name string
}

// Request wraps body for sending.
func (o Own[Q, A]) Request(body Q) *OwnRequest[Q, A] {
	return &OwnRequest[Q, A]{ownHeader: ownHeader{key: o.Key}, Body: body}
}

// OwnRequest is the kmsg.Request of an Own.
type OwnRequest[Q, A any] struct {
	ownHeader
	Body Q
}

// OwnResponse is the kmsg.Response of an Own.
type OwnResponse[Q, A any] struct {
	ownHeader    `cbor:"-"`
	ErrorCode    int16   `cbor:"1,keyasint,omitempty"`
	ErrorMessage *string `cbor:"2,keyasint,omitempty"`
	Body         A       `cbor:"3,keyasint"`
}

type ownHeader struct{ key, version int16 }

func (h *ownHeader) Key() int16         { return h.key }
func (h *ownHeader) MaxVersion() int16  { return 0 }
func (h *ownHeader) SetVersion(v int16) { h.version = v }
func (h *ownHeader) GetVersion() int16  { return h.version }
func (h *ownHeader) IsFlexible() bool   { return true }

// AppendTo implements kmsg.Request.
func (r *OwnRequest[Q, A]) AppendTo(dst []byte) []byte { return appendCBOR(dst, r.Body) }

// ReadFrom implements kmsg.Request.
func (r *OwnRequest[Q, A]) ReadFrom(src []byte) error { return ownDecoder.Unmarshal(src, &r.Body) }

// ResponseKind implements kmsg.Request.
func (r *OwnRequest[Q, A]) ResponseKind() kmsg.Response {
	return &OwnResponse[Q, A]{ownHeader: r.ownHeader}
}

// Reply builds the answer to r: body, or the refusal err.
func (r *OwnRequest[Q, A]) Reply(body A, err error) *OwnResponse[Q, A] {
	return &OwnResponse[Q, A]{ownHeader: r.ownHeader, ErrorCode: Code(err), ErrorMessage: Message(err), Body: body}
}

// AppendTo implements kmsg.Response.
func (r *OwnResponse[Q, A]) AppendTo(dst []byte) []byte { return appendCBOR(dst, r) }

// ReadFrom implements kmsg.Response.
func (r *OwnResponse[Q, A]) ReadFrom(src []byte) error {
	*r = OwnResponse[Q, A]{ownHeader: r.ownHeader} // Fields that are left out must not survive a reuse.
	return ownDecoder.Unmarshal(src, r)
}

// RequestKind implements kmsg.Response.
func (r *OwnResponse[Q, A]) RequestKind() kmsg.Request {
	return &OwnRequest[Q, A]{ownHeader: r.ownHeader}
}

// Err is the refusal that r carries, if any.
func (r *OwnResponse[Q, A]) Err() error { return ErrorFor(r.ErrorCode, r.ErrorMessage) }

// ownDecoder accepts all that the encoder writes; the frame size is the bound.
var ownDecoder = func() cbor.DecMode {
	mode, err := cbor.DecOptions{
		MaxArrayElements: math.MaxInt32,
		MaxMapPairs:      math.MaxInt32,
		UTF8:             cbor.UTF8DecodeInvalid,
	}.DecMode()
	if err != nil {
		panic(err)
	}
	return mode
}()

func appendCBOR(dst []byte, v any) []byte {
	// Marshal would copy a metadata entry twice more for each broker that it is sent to.
	out := bytes.NewBuffer(dst)
	if err := cbor.MarshalToBuffer(v, out); err != nil {
		panic(fmt.Sprintf("wire: %T has no CBOR encoding: %v", v, err))
	}
	return out.Bytes()
}
