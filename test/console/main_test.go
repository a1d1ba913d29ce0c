// Package console tests `kctl console` in Chromium, against real nodes.
package console

import (
	"flag"
	"os"
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

var shots = flag.String("shots", "", "keep screenshots in this directory")

func TestMain(m *testing.M) {
	if err := os.Chdir("../.."); err != nil { // The rig builds the module that it finds itself in.
		panic(err)
	}
	rig.Main(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
