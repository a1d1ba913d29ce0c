package relay

import (
	"os"
	"path/filepath"
	"testing"
)

func TestMain(m *testing.M) {
	MainIfAsked()
	m.Run()
}

func startThree(t *testing.T, dir string) *Chain {
	t.Helper()
	chain, err := Start(dir, 3)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(chain.Close)
	return chain
}

func TestEveryRelayStoresEveryBlock(t *testing.T) {
	dir := t.TempDir()
	chain := startThree(t, dir)
	for _, blocks := range []int{1, 4} {
		if err := chain.Pass(t.Context(), blocks); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"relay-0.log", "relay-1.log", "relay-2.log"} {
		if stored, err := os.ReadFile(filepath.Join(dir, name)); err != nil || len(stored) != 5*BlockBytes {
			t.Errorf("%s has %d bytes (%v), want five blocks", name, len(stored), err)
		}
	}
}

func TestADamagedBlockStopsAtTheFirstRelay(t *testing.T) {
	dir := t.TempDir()
	chain := startThree(t, dir)
	if _, err := chain.first.Write([]byte("stray")); err != nil {
		t.Fatal(err)
	}
	if err := chain.Pass(t.Context(), 1); err == nil {
		t.Error("the pass succeeded")
	}
	if stored, err := os.ReadFile(filepath.Join(dir, "relay-0.log")); err != nil || len(stored) > 0 {
		t.Errorf("the first relay stored %d bytes (%v)", len(stored), err)
	}
}
