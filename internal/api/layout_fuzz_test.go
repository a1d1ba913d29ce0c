package api

import (
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
)

// FuzzLayout requires that measuring a request ends, and refuses as cut short nothing that kmsg would have written.
func FuzzLayout(f *testing.F) {
	keys := slices.Sorted(maps.Keys(layouts))
	for i, key := range keys {
		for _, version := range []int16{0, key.Request().MaxVersion()} {
			f.Add(uint8(i), uint8(version), fullRequest(key, version).AppendTo(nil))
		}
	}
	f.Fuzz(func(t *testing.T, index, version uint8, body []byte) {
		key := keys[int(index)%len(keys)]
		req := at(int16(version)%(key.Request().MaxVersion()+1), key.Request())
		if _, err := layouts[key].decodedSize(body, req.GetVersion(), req.IsFlexible()); err != nil || req.ReadFrom(body) != nil {
			return
		}
		m := measure{Reader: kbin.Reader{Src: req.AppendTo(nil)}, version: req.GetVersion(), flexible: req.IsFlexible()}
		if m.walk(layouts[key], 0); !m.Ok() || len(m.Src) > 0 {
			t.Errorf("%s v%d: ok is %v, with %d bytes left", key.Name(), req.GetVersion(), m.Ok(), len(m.Src))
		}
	})
}
