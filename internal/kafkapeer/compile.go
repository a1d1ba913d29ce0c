package kafkapeer

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Compile compiles Java source files against Kafka's jars into the directory classes, and returns a
// Kafka whose Program can run them. A warning is an error. It needs the javac that lies beside java.
func (k *Kafka) Compile(ctx context.Context, classes string, sources ...string) (*Kafka, error) {
	args := []string{
		"--release", strconv.Itoa(oldestJava), "-encoding", "UTF-8", "-Werror",
		"-Xlint:all,-path", // The manifests of some jars name others that Maven calls differently.
		"-proc:none",       // Log4j brings an annotation processor.
		"-cp", strings.Join(k.classPath, string(filepath.ListSeparator)), "-d", classes,
	}
	for _, flag := range toolFlags {
		args = append(args, "-J"+flag)
	}
	javac := filepath.Join(filepath.Dir(k.java), "javac")
	if output, err := exec.CommandContext(ctx, javac, append(args, sources...)...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", javac, err, output)
	}
	compiled := *k
	compiled.classPath = append(slices.Clone(k.classPath), classes)
	return &compiled, nil
}
