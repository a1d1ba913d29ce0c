package console

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

const wide, narrow, tall = 1360, 390, 860

// browser is one tab. A script's error, a breach of the content policy or a request to another origin fails the test.
type browser struct {
	*testing.T
	ctx    context.Context
	origin string
}

func newBrowser(t *testing.T, origin string) *browser {
	path, err := exec.LookPath("chromium")
	must(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.*")) // Chromium would look up its maker's hosts.
	allocator, stopChromium := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	must(t, chromedp.Do(ctx, chromedp.EmulateViewport(wide, tall)))

	var listening sync.WaitGroup
	messages, requests, seen := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent), 0
	listening.Go(func() {
		for m, err := range messages {
			if err == nil && !strings.Contains(m.Text, "net::ERR_CONNECTION_") { // A test stops the console.
				t.Errorf("the browser logged: %s", m.Text)
			}
		}
	})
	listening.Go(func() {
		for r, err := range requests {
			if err != nil {
				return
			}
			if seen++; !strings.HasPrefix(r.Request.URL, origin+"/") {
				t.Errorf("the page asked for %s", r.Request.URL)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		stopChromium()
		if listening.Wait(); seen == 0 {
			t.Error("no request was seen")
		}
	})
	return &browser{t, ctx, origin}
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	must(b.T, err)
	return result
}

func (b *browser) open(path string) {
	b.Helper()
	run(b, chromedp.Navigate(b.origin+path))
}

func (b *browser) do(script string) {
	b.Helper()
	run(b, chromedp.Evaluate[chromedp.Void](script))
}

func (b *browser) want(expression string) {
	b.Helper()
	if !run(b, chromedp.Evaluate[bool]("Boolean("+expression+")")) {
		b.Errorf("at %s, it is false that %s", run(b, chromedp.Location()), expression)
	}
}

// await returns once the visible text matches every pattern, but none that starts with "!". It never reloads the page.
func (b *browser) await(patterns ...string) {
	b.Helper()
	rig.Eventually(b.T, "the page", func() error {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.body.innerText.replace(/\s+/g, " ")`))
		for _, pattern := range patterns {
			if bare, unwanted := strings.CutPrefix(pattern, "!"); regexp.MustCompile(bare).MatchString(text) == unwanted {
				return errors.Join(err, fmt.Errorf("want %q in: %s", pattern, text))
			}
		}
		return nil
	})
}

// awaitUpdates returns once the page has shown two more answers.
func (b *browser) awaitUpdates() {
	b.Helper()
	fetches := func() int {
		return run(b, chromedp.Evaluate[int](`performance.getEntriesByType("resource").filter(e => e.initiatorType === "fetch").length`))
	}
	wanted := fetches() + 3
	rig.Eventually(b.T, "updates", func() error {
		if got := fetches(); got < wanted {
			return fmt.Errorf("%d of %d", got, wanted)
		}
		return nil
	})
}

// look checks that the view fits a wide, light window and a narrow, dark one, and keeps pictures if asked to.
func (b *browser) look(name string) {
	b.Helper()
	for _, shape := range []struct {
		width  int64
		scheme string
	}{{narrow, "dark"}, {wide, "light"}} {
		run(b, chromedp.EmulateViewport(shape.width, tall))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: shape.scheme}},
		})
		must(b.T, err)
		b.want("document.documentElement.scrollWidth <= innerWidth")
		b.want(`[...document.querySelectorAll(".panel, .tile")].every(e => e.scrollWidth <= e.clientWidth)`)
		b.keep(fmt.Sprintf("%s-%d", name, shape.width), chromedp.FullScreenshot(100))
	}
}

func (b *browser) keep(name string, screenshot chromedp.Action[[]byte]) {
	b.Helper()
	if *shots != "" {
		must(b.T, errors.Join(os.MkdirAll(*shots, 0o755), os.WriteFile(filepath.Join(*shots, name+".png"), run(b, screenshot), 0o644)))
	}
}
