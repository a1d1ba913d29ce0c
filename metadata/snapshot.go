package metadata

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
)

const (
	snapshotMagic   = "KTKS"
	snapshotVersion = 1
	recordsPerBlock = 1024
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// snapshotHeader holds what an image knows of its past, which no record of its
// present state would bring back.
type snapshotHeader struct {
	Offset          int64       `cbor:"1,keyasint"`
	LastEntry       UUID        `cbor:"2,keyasint"`
	FeaturesEpoch   int64       `cbor:"3,keyasint"`
	LastBrokerEpoch BrokerEpoch `cbor:"4,keyasint"`
	Deleted         []UUID      `cbor:"5,keyasint,omitempty"`
}

// WriteSnapshot streams the whole image to w, a block of records at a time.
// Equal images give equal bytes.
func (img *Image) WriteSnapshot(w io.Writer) error {
	out := blockWriter{w: bufio.NewWriter(w)}
	_, _ = out.w.Write(append([]byte(snapshotMagic), snapshotVersion)) // An error persists until Flush.
	out.write(encode(snapshotHeader{img.offset, img.lastEntry, img.featuresEpoch, img.lastBrokerEpoch, img.deleted}))

	var block recordList
	block.add(img.clusterRecords()...)
	makeRoom := func() {
		if block.count >= recordsPerBlock {
			out.write(encode(block.take()))
		}
	}
	for r := range img.accessRecords() {
		makeRoom()
		block.add(r)
	}
	for t := range img.Topics() {
		if makeRoom(); out.err != nil {
			return out.err
		}
		block.add(CreateTopic{t.ID, t.Name, t.Config})
		if t.Unconfirmed {
			block.add(SetUnconfirmed{t.ID, true})
		}
		for i, p := range t.Partitions() {
			makeRoom()
			block.addPartition(t.ID, i, p)
		}
		img.eachRemote(t.ID, func(r SetRemote) {
			makeRoom()
			block.add(r)
		})
	}
	out.write(encode(block.take()))
	out.write(nil)
	return out.w.Flush()
}

// clusterRecords rebuilds all but the topics and what accessRecords has. Features lead, since their levels
// say which records may follow.
func (img *Image) clusterRecords() []Record {
	var records []Record
	for _, name := range slices.Sorted(maps.Keys(img.features)) {
		records = append(records, SetFeature{name, img.features[name]})
	}
	records = append(records, img.generationRecords()...)
	records = append(records, SetClusterID{img.clusterID}, ReserveProducerIDs{img.nextProducerID})
	for _, v := range img.voters {
		records = append(records, SetVoter(v))
	}
	for _, b := range img.brokers {
		records = append(records, RegisterBroker{*b})
	}
	records = append(records, img.configRecords()...)
	records = append(records, img.planRecords()...)
	return append(records, img.leaseRecords()...)
}

// SnapshotOffset reads from the start of a snapshot the Offset of its image. It may read further.
func SnapshotOffset(r io.Reader) (int64, error) {
	header, err := readSnapshotHeader(&blockReader{r: bufio.NewReader(r)})
	return header.Offset, err
}

// ReadSnapshot rebuilds the image that WriteSnapshot wrote. It reads r to its end.
func ReadSnapshot(r io.Reader) (*Image, error) {
	img, err := readSnapshot(&blockReader{r: bufio.NewReader(r)})
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, fmt.Errorf("metadata snapshot: %w", err)
	}
	return img, nil
}

func readSnapshot(in *blockReader) (*Image, error) {
	header, err := readSnapshotHeader(in)
	if err != nil {
		return nil, err
	}
	b := newBuilder(Empty())
	for {
		block, err := in.next()
		if err != nil {
			return nil, err
		}
		if len(block) == 0 {
			break
		}
		var records []decodedRecord
		if err := decoding.Unmarshal(block, &records); err != nil {
			return nil, err
		}
		if err := b.apply(plainRecords(records)); err != nil {
			return nil, err
		}
	}
	if _, err := in.r.ReadByte(); err == nil {
		return nil, errors.New("bytes follow its end")
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	img := b.finish()
	img.offset, img.lastEntry, img.deleted = header.Offset, header.LastEntry, header.Deleted
	img.featuresEpoch, img.lastBrokerEpoch = header.FeaturesEpoch, header.LastBrokerEpoch
	return img, nil
}

func readSnapshotHeader(in *blockReader) (header snapshotHeader, err error) {
	var start [len(snapshotMagic) + 1]byte
	if _, err := io.ReadFull(in.r, start[:]); err != nil {
		return header, err
	}
	magic, version := string(start[:len(snapshotMagic)]), start[len(snapshotMagic)]
	if magic != snapshotMagic {
		return header, fmt.Errorf("it starts with %q and not %q", magic, snapshotMagic)
	}
	if version != snapshotVersion {
		return header, fmt.Errorf("it has version %d, and this release reads only %d", version, snapshotVersion)
	}
	block, err := in.next()
	if err != nil {
		return header, err
	}
	err = decoding.Unmarshal(block, &header)
	return header, err
}

// blockWriter frames blocks as length, checksum and payload. Each checksum covers
// all payloads so far, so that a missing or misplaced block fails too.
type blockWriter struct {
	w   *bufio.Writer
	sum uint32
	err error
}

func (b *blockWriter) write(payload []byte) {
	b.sum = crc32.Update(b.sum, castagnoli, payload)
	frame := binary.BigEndian.AppendUint32(nil, uint32(len(payload)))
	_, _ = b.w.Write(binary.BigEndian.AppendUint32(frame, b.sum)) // The next Write repeats an error.
	_, b.err = b.w.Write(payload)
}

type blockReader struct {
	r       *bufio.Reader
	sum     uint32
	count   int
	payload bytes.Buffer
}

// next returns a checked payload, valid until the next call.
func (b *blockReader) next() ([]byte, error) {
	var frame [8]byte
	if _, err := io.ReadFull(b.r, frame[:]); err != nil {
		return nil, err
	}
	// The buffer grows with the bytes that arrive, not with a damaged length.
	b.payload.Reset()
	if _, err := io.CopyN(&b.payload, b.r, int64(binary.BigEndian.Uint32(frame[:]))); err != nil {
		return nil, err
	}
	b.count++
	b.sum = crc32.Update(b.sum, castagnoli, b.payload.Bytes())
	if stored := binary.BigEndian.Uint32(frame[4:]); stored != b.sum {
		return nil, fmt.Errorf("block %d is damaged: its checksum is %08x and should be %08x", b.count, b.sum, stored)
	}
	return b.payload.Bytes(), nil
}
