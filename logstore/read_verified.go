package logstore

import (
	"errors"

	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// ReadVerified appends to dst whole batches whose CRCs, offsets and leader epochs it has just
// checked, from the one that holds from, or the first after it. It stops at to, at maxBytes,
// at damage or at the end of a segment, but gives at least one batch unless from is End.
// They are all that the log has from from and below covered.
func (l *Log) ReadVerified(dst []byte, from, to Offset, maxBytes int) (data []byte, covered Offset, err error) {
	for at := int64(from); ; {
		history := l.history.Load()
		l.mu.Lock()
		err, atEnd := l.readable(at), at == l.end.Load()
		i := l.segmentAt(at)
		s, segmentEnd, empty := l.segments[i], l.endOf(i), l.segments[i].size == 0
		l.mu.Unlock()
		if err != nil || atEnd {
			return dst, Offset(at), err
		}
		if data = dst; !empty {
			err = l.inspect(s, func(v *segment.View) (err error) {
				data, covered, err = readVerified(v, dst, at, int64(to), maxBytes)
				return err
			})
		}
		switch {
		case l.overtaken(history, err):
			at = int64(from)
		case err != nil:
			return dst, from, err
		case len(data) == len(dst):
			at = segmentEnd
		default:
			return data, covered, nil
		}
	}
}

func readVerified(v *segment.View, dst []byte, from, to int64, maxBytes int) ([]byte, Offset, error) {
	scan, more, err := v.ScanAt(from)
	if err != nil {
		return nil, 0, err
	}
	defer scan.Close()
	var spill []byte
	data, covered := dst, from
	for ; more; more = scan.Next() {
		if h := scan.Header; covered > from && (h.BaseOffset() >= to || len(data)-len(dst)+h.Size() > maxBytes) {
			return data, Offset(max(covered, min(to, h.BaseOffset()))), nil
		}
		b, err := scan.Borrow(&spill)
		if err != nil {
			return nil, 0, err
		}
		if data, covered = append(data, b...), b.NextOffset(); covered >= to {
			break
		}
	}
	if bad, ok := errors.AsType[*segment.CorruptionError](scan.Err()); ok && bad.Known {
		return data, Offset(covered), nil
	}
	return data, Offset(covered), scan.Err()
}
