package logging

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
)

type opaque struct{ name string }

func (o *opaque) String() string { return o.name }

func TestJSONSpellsValuesAsTextDoes(t *testing.T) {
	var out bytes.Buffer
	log := New(hclog.LoggerOptions{Name: "broker-1", Output: &out, JSONFormat: true}).Named("storage").With("log", &opaque{"a\n\xff-0"})
	log.Debug("hidden")
	log.Warn("slow", "took", 2*time.Second, "tries", 3)
	var line map[string]any
	if err := json.Unmarshal(out.Bytes(), &line); err != nil {
		t.Fatalf("%v: %s", err, &out)
	}
	if line["@module"] != "broker-1.storage" || line["log"] != "a\n\uFFFD-0" || line["took"] != "2s" || line["tries"] != 3.0 {
		t.Errorf("logged %s", &out)
	}
}
