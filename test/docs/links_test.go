package docs

import (
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestLinksResolve(t *testing.T) { wantNoFaults(t, realManual(t).brokenLinks()) }

func TestBrokenLinksAreFound(t *testing.T) {
	m := fakeManual(t, map[string]string{
		"README.md": "# Top\n[a](docs/a.md#a-leaders-logdirs) [again](docs/a.md#twice-1) [here](#top) [dir](docs/) [far](https://example.com/x#y)\n" +
			"`[code](none.md)` [gone](docs/b.md) ![picture](docs/b.png) [stale](docs/a.md#twice-2)\n",
		"docs/a.md": "# A leader's `log.dirs`\n## Twice\n## Twice\n```\n# Comment\n```\n| a |\n|---|\n| [up](../README.md) [no](#comment) |\n",
	})
	wantFaults(t, m.brokenLinks(),
		"README.md: docs/b.md: no such file",
		"README.md: docs/b.png: no such file",
		"README.md: docs/a.md#twice-2: no such heading",
		"docs/a.md: #comment: no such heading")
}

func TestEveryPageIsInAnIndex(t *testing.T) { wantNoFaults(t, realManual(t).unlistedPages()) }

func TestUnlistedPagesAreFound(t *testing.T) {
	m := fakeManual(t, map[string]string{"docs/README.md": "[a](a.md)", "docs/a.md": "[b](b.md)", "docs/b.md": ""})
	wantFaults(t, m.unlistedPages(), "docs/README.md does not link to b.md")
}

func (m manual) brokenLinks() (faults []string) {
	for _, p := range m.pages {
		for _, link := range p.links {
			if fault := m.follow(p, link); fault != "" {
				faults = append(faults, fmt.Sprintf("%s: %s: %s", p.path, link, fault))
			}
		}
	}
	return faults
}

func (m manual) follow(from page, link string) (fault string) {
	to, err := url.Parse(link)
	if err != nil {
		return err.Error()
	} else if to.IsAbs() {
		return ""
	}
	file := from.path
	if to.Path != "" {
		file = path.Join(path.Dir(from.path), to.Path)
	}
	if _, err := fs.Stat(m.tree, file); err != nil {
		return "no such file"
	}
	if to.Fragment != "" && !slices.Contains(m.page(file).anchors(), to.Fragment) {
		return "no such heading"
	}
	return ""
}

var punctuation = regexp.MustCompile(`[^\pL\pN _-]`)

// anchors names the headings as GitHub does.
func (p page) anchors() (anchors []string) {
	repeats := map[string]int{}
	for _, heading := range p.headings {
		anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
		if repeats[anchor]++; repeats[anchor] > 1 {
			anchor += fmt.Sprint("-", repeats[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

func (m manual) unlistedPages() (faults []string) {
	for _, p := range m.pages {
		dir, name := path.Split(p.path)
		index := dir + "README.md"
		if strings.HasPrefix(dir, "docs/") && p.path != index && !slices.Contains(m.page(index).links, name) {
			faults = append(faults, index+" does not link to "+name)
		}
	}
	return faults
}
