//go:build interop

package interop

import (
	"context"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/kontiki-log/kontiki/internal/kafkapeer"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

var ownJava struct {
	once  sync.Once
	kafka *kafkapeer.Kafka
	err   error
}

// javaProgram prepares a main class of the directory java. The first call compiles them all.
func javaProgram(t testing.TB, class string, args ...string) *exec.Cmd {
	t.Helper()
	kafka := apacheKafka(t)
	classes := filepath.Join(filepath.Dir(rig.Binary(t, "kctl")), "classes") // Removed with the binaries.
	ownJava.once.Do(func() {
		var sources []string
		if sources, ownJava.err = filepath.Glob("java/*.java"); ownJava.err == nil {
			ownJava.kafka, ownJava.err = kafka.Compile(context.WithoutCancel(t.Context()), classes, sources...)
		}
	})
	if ownJava.err != nil {
		t.Fatal(ownJava.err)
	}
	return ownJava.kafka.Program(t.Context(), class, args...)
}
