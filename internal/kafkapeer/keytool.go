package kafkapeer

import (
	"context"
	"os/exec"
	"path/filepath"
)

// Keytool prepares the keytool that lies beside java.
func (k *Kafka) Keytool(ctx context.Context, args ...string) *exec.Cmd {
	var flags []string
	for _, flag := range toolFlags {
		flags = append(flags, "-J"+flag)
	}
	return exec.CommandContext(ctx, filepath.Join(filepath.Dir(k.java), "keytool"), append(flags, args...)...)
}
