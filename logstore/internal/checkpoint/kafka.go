package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/kontiki-log/kontiki/metadata"
)

// Kafka's names for the files in a log directory and in a partition's folder.
const (
	CleanShutdownFile     = ".kafka_cleanshutdown"
	EpochFile             = "leader-epoch-checkpoint"
	PartitionMetadataFile = "partition.metadata"
)

// OffsetFile is one of Kafka's checkpoints that give an offset for each partition.
type OffsetFile struct {
	Name   string
	offset func(*Log) int64
	sparse bool // It leaves out the partitions whose offset is 0.
}

// OffsetFiles are the four of them.
var OffsetFiles = [...]OffsetFile{
	{"recovery-point-offset-checkpoint", func(l *Log) int64 { return l.RecoveryPoint }, false},
	{"replication-offset-checkpoint", func(l *Log) int64 { return l.HighWatermark }, false},
	{"log-start-offset-checkpoint", func(l *Log) int64 { return l.Start }, false},
	{"cleaner-offset-checkpoint", func(l *Log) int64 { return l.CleanedTo }, true},
}

// Encode returns the file's contents.
func (f OffsetFile) Encode(s State) []byte {
	var lines []byte
	count := 0
	for i := range s.Logs {
		l := &s.Logs[i]
		if offset := f.offset(l); offset != 0 || !f.sparse {
			lines = append(append(lines, l.Name...), ' ')
			lines = append(strconv.AppendInt(lines, int64(l.Partition), 10), ' ')
			lines = append(strconv.AppendInt(lines, offset, 10), '\n')
			count++
		}
	}
	return append(fmt.Appendf(nil, "0\n%d\n", count), lines...)
}

// EncodeEpochs returns the contents of EpochFile.
func EncodeEpochs(epochs []Epoch) []byte {
	out := fmt.Appendf(nil, "0\n%d\n", len(epochs))
	for _, e := range epochs {
		out = fmt.Appendf(out, "%d %d\n", e.Epoch, e.Offset)
	}
	return out
}

// EncodePartitionMetadata returns the contents of PartitionMetadataFile.
func EncodePartitionMetadata(topic metadata.UUID) []byte {
	return fmt.Appendf(nil, "version: 0\ntopic_id: %s", topic)
}

// DecodePartitionMetadata returns the topic ID in a PartitionMetadataFile.
func DecodePartitionMetadata(data []byte) (metadata.UUID, error) {
	words := strings.Fields(string(withoutBOM(data)))
	if len(words) != 4 || words[0] != "version:" || words[1] != "0" || words[2] != "topic_id:" {
		return metadata.UUID{}, errors.New(`want the lines "version: 0" and "topic_id: ID"`)
	}
	return metadata.ParseUUID(words[3])
}

// EncodeCleanShutdown returns the contents of CleanShutdownFile.
func EncodeCleanShutdown(epoch metadata.BrokerEpoch) []byte {
	return fmt.Appendf(nil, `{"version":0,"brokerEpoch":%d}`, epoch)
}

// DecodeCleanShutdown returns the broker epoch in a CleanShutdownFile.
func DecodeCleanShutdown(data []byte) (metadata.BrokerEpoch, error) {
	var marker struct {
		Version     int
		BrokerEpoch *metadata.BrokerEpoch
	}
	if err := json.Unmarshal(withoutBOM(data), &marker); err != nil {
		return metadata.NoBrokerEpoch, err
	}
	if marker.Version != 0 || marker.BrokerEpoch == nil {
		return metadata.NoBrokerEpoch, errors.New("want version 0 and a brokerEpoch")
	}
	return *marker.BrokerEpoch, nil
}

func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\uFEFF")) }
