// Package copying builds a kbroker that reads and writes where the real one calls sendfile. The change
// is an overlay given to the compiler, so the shipped program has no switch for it.
package copying

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	module = "github.com/kontiki-log/kontiki"
	// The reactor's calls of the first become calls of the second, which standIn defines.
	call, replacement = "unix.Sendfile(", "readAndWrite("
)

//go:embed testdata/read_and_write.go
var standIn []byte

// Build compiles kbroker twice into dir, as it is and copying. It must run inside the source tree.
func Build(ctx context.Context, dir string) (sending, copying string, err error) {
	overlay, err := writeOverlay(ctx, dir)
	if err != nil {
		return "", "", err
	}
	sending, copying = filepath.Join(dir, "kbroker"), filepath.Join(dir, "kbroker-copying")
	if _, err = runGo(ctx, "build", "-trimpath", "-o", sending, module+"/cmd/kbroker"); err == nil {
		_, err = runGo(ctx, "build", "-trimpath", "-o", copying, "-overlay", overlay, module+"/cmd/kbroker")
	}
	return sending, copying, err
}

func writeOverlay(ctx context.Context, dir string) (path string, err error) {
	listing, err := runGo(ctx, "list", "-f", `{{.Dir}}{{range .GoFiles}}{{"\n"}}{{.}}{{end}}`, module+"/internal/reactor")
	if err != nil {
		return "", err
	}
	lines := strings.Split(strings.TrimSpace(listing), "\n")
	reactor, edited := lines[0], map[string][]byte{}
	for _, name := range lines[1:] {
		source, err := os.ReadFile(filepath.Join(reactor, name))
		if err != nil {
			return "", err
		}
		if bytes.Contains(source, []byte(call)) {
			edited[name] = bytes.ReplaceAll(source, []byte(call), []byte(replacement))
		}
	}
	if len(edited) == 0 {
		return "", fmt.Errorf("no file in %s has the call %s) that is to be replaced", reactor, call)
	}
	edited["read_and_write.go"] = standIn
	replace := map[string]string{}
	for name, source := range edited {
		replace[filepath.Join(reactor, name)] = filepath.Join(dir, name)
		if err := os.WriteFile(filepath.Join(dir, name), source, 0o644); err != nil {
			return "", err
		}
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		return "", err
	}
	path = filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, overlay, 0o644)
}

func runGo(ctx context.Context, args ...string) (string, error) {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), &complaints
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s, which needs Kontiki's source tree: %w\n%s", args[0], err, &complaints)
	}
	return string(output), nil
}
