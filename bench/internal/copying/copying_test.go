package copying

import "testing"

func TestTheOverlayFitsTheReactor(t *testing.T) {
	overlay, err := writeOverlay(t.Context(), t.TempDir())
	if err == nil {
		_, err = runGo(t.Context(), "build", "-trimpath", "-overlay", overlay, module+"/internal/reactor")
	}
	if err != nil {
		t.Fatal(err)
	}
}
