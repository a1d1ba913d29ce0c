package checkpoint

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/fxamacker/cbor/v2"
)

const (
	sealVersion = 1
	crcAt       = 2
	headerBytes = 6
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// seal gives each of Kontiki's own files its form: a version, a CRC, and the value in CBOR.
func seal(value any) []byte {
	body, err := cbor.Marshal(value)
	if err != nil {
		panic(err) // Every value of these types has an encoding.
	}
	out := binary.BigEndian.AppendUint16(make([]byte, 0, headerBytes+len(body)), sealVersion)
	out = binary.BigEndian.AppendUint32(out, crc32.Checksum(body, castagnoli))
	return append(out, body...)
}

func unseal[T any](data []byte) (T, error) {
	var none T
	switch {
	case len(data) < headerBytes:
		return none, fmt.Errorf("%d bytes are too few for a checkpoint", len(data))
	case binary.BigEndian.Uint16(data) != sealVersion:
		return none, fmt.Errorf("the version is %d, not %d", binary.BigEndian.Uint16(data), sealVersion)
	case binary.BigEndian.Uint32(data[crcAt:]) != crc32.Checksum(data[headerBytes:], castagnoli):
		return none, errors.New("the CRC does not match")
	}
	decoder, err := cbor.DecOptions{MaxArrayElements: math.MaxInt32}.DecMode()
	if err != nil {
		return none, err
	}
	var s T
	if err := decoder.Unmarshal(data[headerBytes:], &s); err != nil {
		return none, err
	}
	return s, nil
}
