package console

import (
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// The steps share one cluster, and each leaves it whole.
func TestTheConsoleInABrowser(t *testing.T) {
	s := newShop(t)
	b := newBrowser(t, s.origin)
	for _, step := range []func(*shop, *browser){
		seeEveryView, keepWhatTheUserIsDoing, followADeathAndAReturn, showHostileTextAsText, showWorkInProgress, sayWhatIsOutOfReach,
	} {
		step(s, b)
	}
}

func seeEveryView(_ *shop, b *browser) {
	b.open("/")
	b.await("Healthy", "3 of 3 up", "Rack east Broker 1 Up", "Leader", "Safe to stop", "No roll", `Written [\d.]+k? records/s`, "analytics")
	b.look("health")
	run(b, chromedp.Click(chromedp.CSS(`nav a[href="/load"]`)))
	b.await(`Broker 3 [1-9]`, `clicks [1-9]`, "6 topics 52")
	b.open("/groups")
	b.await(`analytics [1-9][\d. ]*(s|min) [1-9]`, "billing .* Stable 2 orders")
	b.open("/topic?name=orders")
	b.await("retention.ms topic 259200000", "billing", "In sync")

	// A record by its offset, with the keyboard alone.
	b.open("/records?topic=orders")
	b.await("Live, newest first", "customer-")
	run(b, chromedp.SendKeys(chromedp.CSS("[name=partition]"), "3"+kb.Tab+"7"+kb.Enter))
	b.await(`Oldest first.* Size \S+ \S+ 3:7 `)
	run(b, chromedp.SendKeys(chromedp.CSS(".records summary"), kb.Enter))
	b.await(`source web`, `"status": "placed"`)
	b.look("records-open")
}

func keepWhatTheUserIsDoing(_ *shop, b *browser) {
	b.open("/topic?name=clicks")
	b.await("defaults")
	b.do(`document.querySelector("details.more").open = true;
		window.focused = document.querySelector("[href*='partition=20']"); focused.focus();
		window.cells = [...document.querySelectorAll("tr[data-key='20'] td.n, tr[data-key='21'] td.n")];
		getSelection().selectAllChildren(cells[1]);
		window.before = {selected: String(getSelection()), beside: cells[4].textContent, y: scrollY};`)
	b.await("Selected text is not updated")
	b.awaitUpdates()
	b.want(`cells[4].isConnected && cells[4].textContent !== before.beside`)
	b.want(`before.selected !== "" && String(getSelection()) === before.selected`)
	b.want(`before.y > 0 && scrollY === before.y && document.activeElement === focused && document.querySelector("details.more").open`)

	b.open("/records?topic=clicks")
	b.await("Live, newest first")
	b.do(`window.opened = document.querySelector(".records details"); opened.open = true; document.querySelector("[name=from]").value = "15"`)
	b.await("Paused")
	b.awaitUpdates()
	b.want(`opened.isConnected && opened.open`)
	b.do(`opened.open = false`)
	b.awaitUpdates()
	b.want(`document.querySelector(".records details") !== opened && document.querySelector("[name=from]").value === "15"`)
	b.look("records-live")
}

func followADeathAndAReturn(s *shop, b *browser) {
	for name, path := range map[string]string{"load": "/load", "groups": "/groups", "group": "/group?name=analytics", "topics": "/topics", "topic": "/topic?name=orders"} {
		b.open(path)
		b.look(name)
	}
	b.open("/")
	b.await("Healthy", "Quorum")
	b.do(`getSelection().selectAllChildren([...document.querySelectorAll("h2")].find(h => h.textContent.startsWith("Quorum")))`) // It must hold back nothing else.
	s.Kill(2)
	b.await("2 problems", "Broker 2 Down", "52 partitions under-replicated", "Not safe to stop", "Recent changes .*broker 2", `Written [\d.]+k? records/s`)
	b.do(`getSelection().removeAllRanges()`)
	b.awaitUpdates()
	b.look("health-dead")
	b.keep("readme", chromedp.CaptureScreenshot())
	b.open("/topic?name=orders")
	b.await("12 replicas missing", "not 2")
	b.look("topic-dead")
	b.open("/load")
	b.await("Broker 2 down", "0 / 52 ✕ 52", "Broker 2 0 ")
	b.look("load-dead")
	s.Start(2)
	b.await("Healthy", "!down", `!✕ \d`)
}

func showHostileTextAsText(s *shop, b *browser) {
	const shown = `<img src=x onerror=alert\(1\)></script>"'&amp;\\u202egnp.exe`
	const harmless = `document.images.length === 1 && document.scripts.length === 1 && !document.body.textContent.includes("\u202e")`
	b.open("/groups")
	s.commitAsHostile()
	b.await(shown)
	b.want(harmless)
	run(b, chromedp.Click(chromedp.CSS(`.name a[href*="onerror"]`)))
	b.await("Groups / "+shown, "no members")
	b.want(harmless)
	b.open("/records?topic=oddities&from=earliest")
	b.do(`document.querySelectorAll("details").forEach(d => d.open = true)`)
	b.await("Headers "+shown+" "+shown+" absent null", `"id": 18446744073709551615, "id": 1.10,`, `00000000 00 00 00 2a`, "Value null", "Value empty", "the first 8.0 KiB of")
	b.want(harmless)
	b.look("oddities")
}

func showWorkInProgress(s *shop, b *browser) {
	b.open("/")
	b.await("Healthy")
	s.kctl("node maintenance begin 3")
	b.await("Node 3: maintenance", "Healthy, with")
	b.look("maintenance")
	s.kctl("node maintenance end 3")
	b.await("No roll")
}

func sayWhatIsOutOfReach(s *shop, b *browser) {
	b.open("/topics")
	b.await("orders")
	s.Kill(append(s.BrokerIDs(), s.ControllerIDs()...)...)
	b.await("The cluster is unreachable", "connection refused", "!orders", "!Healthy")
	b.look("unreachable")
	s.Start(append(s.ControllerIDs(), s.BrokerIDs()...)...)
	b.await("Healthy", "orders")

	if state := s.server.End(syscall.SIGINT); !state.Success() {
		b.Errorf("the console ended with %v", state)
	}
	b.await("The console does not answer", "!orders", "!Healthy")
	b.look("lost")
	s.startConsole()
	b.await("Healthy", "orders", "!does not answer")
}
