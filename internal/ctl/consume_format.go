package ctl

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// recordFormat is how consume prints a record.
type recordFormat struct {
	key, metadata, asJSON bool
	escape                bool
}

func (f recordFormat) write(w *bufio.Writer, r *kgo.Record) error {
	if f.asJSON {
		return writeJSON(w, newJSONRecord(r))
	}
	if f.metadata {
		headers := make([]string, len(r.Headers))
		for i, h := range r.Headers {
			headers[i] = f.text([]byte(h.Key)) + "=" + f.text(h.Value)
		}
		fmt.Fprintf(w, "%d\t%d\t%s\t%s\t", r.Partition, r.Offset, formatTime(r.Timestamp),
			cmp.Or(strings.Join(headers, ","), absent))
	}
	if f.key {
		fmt.Fprint(w, f.text(r.Key), "\t")
	}
	_, _ = w.WriteString(f.text(r.Value)) // The writer keeps its first error.
	return w.WriteByte('\n')
}

func (f recordFormat) text(data []byte) string {
	switch {
	case data == nil:
		return "null"
	case f.escape:
		return printable(string(data))
	}
	return string(data)
}

type jsonRecord struct {
	Topic     string     `json:"topic"`
	Partition int32      `json:"partition"`
	Offset    int64      `json:"offset"`
	Timestamp int64      `json:"timestamp"`
	Headers   []jsonPair `json:"headers"`
	jsonPair
}

// jsonPair is the key and value of a record or of a header.
type jsonPair struct {
	Key           *string `json:"key"`
	KeyEncoding   string  `json:"keyEncoding,omitempty"`
	Value         *string `json:"value"`
	ValueEncoding string  `json:"valueEncoding,omitempty"`
}

func newJSONRecord(r *kgo.Record) jsonRecord {
	headers := make([]jsonPair, len(r.Headers))
	for i, h := range r.Headers {
		headers[i] = newJSONPair([]byte(h.Key), h.Value)
	}
	return jsonRecord{r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli(), headers, newJSONPair(r.Key, r.Value)}
}

func newJSONPair(key, value []byte) (p jsonPair) {
	p.Key, p.KeyEncoding = jsonText(key)
	p.Value, p.ValueEncoding = jsonText(value)
	return p
}

func jsonText(data []byte) (text *string, encoding string) {
	switch {
	case data == nil:
		return nil, ""
	case utf8.Valid(data):
		return new(string(data)), ""
	}
	return new(base64.StdEncoding.EncodeToString(data)), "base64"
}
