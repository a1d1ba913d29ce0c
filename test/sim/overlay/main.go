// Overlay writes the input of `go build -overlay` with which a synctest bubble runs the same way every time.
//
// Go orders maps, selects and simultaneous timers at random, and preempts goroutines by the wall clock.
// The edits below take those choices from a sequence that starts anew with each bubble. They need
// GOMAXPROCS=1 and no garbage collection inside the bubble. Go's own files are read and never written.
//
// Usage: overlay GOROOT DIRECTORY
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

// An edit replaces text wherever it occurs in a file of the standard library.
type edit struct{ file, old, new string }

const choices = `
var simDraws uint64
var simPatience int64

func simMix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

//go:linkname simDraw
func simDraw() uint64 {
	simDraws += 0x9e3779b97f4a7c15
	return simMix(simDraws)
}

func simBegin() {
	simDraws, simPatience = 0, nanotime()+60e9
	if poolcleanup != nil {
		poolcleanup()
		poolcleanup()
	}
}

func bootstrapRand() uint64 {
	if true {
		return 0x9e3779b97f4a7c15
	}
`

var edits = []edit{
	// Hash functions are the same in every process.
	{"runtime/rand.go", "\nfunc bootstrapRand() uint64 {\n", choices},
	// A map's order depends on the bubble's time and not on the sequence, which a package that
	// makes a map on first use would advance in only the first bubble of a process.
	{"runtime/rand.go", "\nfunc rand() uint64 {\n", `
func rand() uint64 {
	if bubble := getg().bubble; bubble != nil {
		return simMix(uint64(bubble.now))
	} else if true {
		return 1
	}
`},
	// Keys that are addresses all collide, so their order is not that of the heap. No such map may have many hundreds.
	{"internal/runtime/maps/map.go", "typ.Hasher(", "simHash(typ, "},
	{"internal/runtime/maps/table.go", "typ.Hasher(", "simHash(typ, "},
	{"internal/runtime/maps/runtime.go", "typ.Hasher(", "simHash(typ, "},
	{"internal/runtime/maps/runtime_fast32.go", "typ.Hasher(", "simHash(typ, "},
	{"internal/runtime/maps/runtime_fast64.go", "typ.Hasher(", "simHash(typ, "},
	{"internal/runtime/maps/map.go", "\ntype Map struct {\n", `
func simHash(typ *abi.MapType, key unsafe.Pointer, seed uintptr) uintptr {
	if kind := typ.Key.Kind(); kind == abi.Pointer || kind == abi.Interface || kind == abi.Chan {
		return 0
	}
	return typ.Hasher(key, seed)
}

type Map struct {
`},
	{"math/rand/rand.go", "runtime_rand runtime.rand\n", "runtime_rand runtime.simDraw\n"},
	{"math/rand/v2/rand.go", "runtime_rand runtime.rand\n", "runtime_rand runtime.simDraw\n"},
	{"runtime/synctest.go", "\tbubble.now = synctestBaseTime\n", "\tbubble.now = synctestBaseTime\n\tsimBegin()\n"},
	{"runtime/time.go", "t.rand = cheaprand()", "t.rand = uint32(simDraw())"},
	{"runtime/select.go", "j := cheaprandn(uint32(norder + 1))",
		"j := uint32(0)\nif gp.bubble != nil {\nj = uint32(simDraw()) % uint32(norder+1)\n}"},
	// A select starts its timers in the order in which it locks their channels, which is by age here and not by address.
	{"runtime/chan.go", "\tlock mutex\n}\n", "\tlock mutex\nsimNumber uintptr\n}\n\nvar simChannels atomic.Uintptr\n"},
	{"runtime/chan.go", "\tc.elemtype = elem\n", "\tc.elemtype = elem\nc.simNumber = simChannels.Add(1)\n"},
	{"runtime/select.go", "sortkey() uintptr {\n\treturn uintptr(unsafe.Pointer(c))", "sortkey() uintptr {\n\treturn c.simNumber"},
	// A goroutine that wakes runs next or last, by chance. One from outside the bubble displaces none.
	{"runtime/proc.go", "if randomizeScheduler && next && randn(2) == 0 {", "if next && (gp.bubble == nil || simDraw()&1 == 0) {"},
	// A goroutine runs until it blocks, unless the bubble has taken so long that it must be stuck.
	{"runtime/proc.go", "\nfunc retake(now int64) uint32 {\n", "\nfunc retake(now int64) uint32 {\nif now < simPatience {\nreturn 0\n}\n"},
	// Time passes while a goroutine waits for a lock, so that the holder can wait for a slow disk.
	{"runtime/runtime2.go", "\nvar isIdleInSynctest = [len(waitReasonStrings)]bool{\n", `
var isIdleInSynctest = [len(waitReasonStrings)]bool{
	waitReasonSyncMutexLock: true, waitReasonSyncRWMutexRLock: true, waitReasonSyncRWMutexLock: true,
`},
	{"runtime/sema.go", "func internal_sync_nanotime() int64 {\n", `func internal_sync_nanotime() int64 {
	if bubble := getg().bubble; bubble != nil {
		return bubble.now
	}
`},
	// For speed alone: a run is mostly short-lived goroutines, whose stacks would each grow several times.
	{"runtime/stack.go", "func gcComputeStartingStackSize() {\n", "func gcComputeStartingStackSize() {\nif startingStackSize = 16 << 10; true {\nreturn\n}\n"},
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: overlay GOROOT DIRECTORY")
	}
	if err := write(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func write(goroot, dir string) error {
	replace, edited := map[string]string{}, map[string]string{}
	for _, e := range edits {
		source, copied := filepath.Join(goroot, "src", e.file), filepath.Join(dir, strings.ReplaceAll(e.file, "/", "-")+".txt")
		if replace[source] == "" {
			text, err := os.ReadFile(source)
			if err != nil {
				return err
			}
			replace[source], edited[copied] = copied, string(text)
		}
		if !strings.Contains(edited[copied], e.old) {
			return fmt.Errorf("%s lacks %q: use Go 1.26, or adapt test/sim/overlay to this release", source, e.old)
		}
		edited[copied] = strings.ReplaceAll(edited[copied], e.old, e.new)
	}
	index, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		return err
	}
	edited[filepath.Join(dir, "overlay.json")] = string(index)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for path, text := range edited {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}
