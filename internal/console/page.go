package console

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/vfs"
)

// statusPath is a page with nothing but the bar at the top, for views that do not change.
const statusPath = "/status"

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"text": inline, "prose": prose, "plain": plain,
	"number": number[int], "number64": number[int64], "count": count, "compact": compact, "size": size, "span": span, "percent": percent[int],
	"bytes": func(n int64) string { return vfs.Bytes(n).String() },
	"ago":   ago, "instant": instant, "millis": time.UnixMilli, "ids": idList, "offset": offsetText,
	"topicURL": topicURL, "groupURL": groupURL, "recordsURL": recordsURL, "link": link,
}).ParseFS(web, "web/*.html"))

// link makes a URL from pairs of names and values. Names of topics and groups go there, since a path cannot hold them all.
func link(path string, pairs ...any) string {
	return request{path: path, query: url.Values{}}.With(pairs...)
}

func topicURL(name string) string   { return link("/topic", "name", name) }
func groupURL(name string) string   { return link("/group", "name", name) }
func recordsURL(name string) string { return link("/records", "topic", name) }

// request is what a view is asked for.
type request struct {
	path   string
	query  url.Values
	Window window
}

// Get returns a parameter.
func (r request) Get(name string) string { return r.query.Get(name) }

// With is this page's URL with other values for some parameters. An empty one is left out.
func (r request) With(pairs ...any) string {
	query := maps.Clone(r.query)
	for pair := range slices.Chunk(pairs, 2) {
		if name, value := fmt.Sprint(pair[0]), fmt.Sprint(pair[1]); value == "" {
			query.Del(name)
		} else {
			query.Set(name, value)
		}
	}
	return (&url.URL{Path: r.path, RawQuery: query.Encode()}).String()
}

// Windows are those that a page offers.
func (request) Windows() []window { return windows }

// number reads a parameter that counts from 0.
func (r request) number(name string, otherwise int) (int, error) {
	text := strings.TrimSpace(r.Get(name))
	if text == "" {
		return otherwise, nil
	}
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, badRequest("The %s is %q, but must be a number from 0.", name, text)
	}
	return int(n), nil
}

// view is the part of a page beneath the bar.
type view struct {
	title, template string
	data            any
	// still says that it is not to be fetched again. Otherwise that is done after the interval and rest.
	still bool
	rest  time.Duration
}

// refusal is a request that has no view.
type refusal struct {
	status int
	reason string
}

func (r refusal) Error() string { return r.reason }

func notFound(format string, args ...any) error {
	return refusal{http.StatusNotFound, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return refusal{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

// absence is the view for a reading that has no value.
func absence[T any](title string, r reading[T]) view {
	return view{title: title, template: "absent", data: r}
}

// frame is what every page has.
type frame struct {
	Title, Section, Source string
	RestMillis             int64
	Verdict                verdict
	// Kind changes when a view gives way to another, such as a notice.
	Kind string
	View template.HTML
}

// verdict is the cluster's health in a word or two. Tone is a class in the style sheet.
type verdict struct{ Tone, Text, ClusterID string }

func verdictOf(r reading[Health]) verdict {
	severities := map[health.Severity]int{}
	for _, f := range r.Value.Findings {
		severities[f.Severity]++
	}
	switch id := r.Value.ClusterID; {
	case errors.Is(r.Err, ErrUnreachable):
		return verdict{"bad", "Unreachable", id}
	case r.Denied():
		return verdict{"none", "Health denied", id}
	case !r.OK():
		return verdict{"none", "Health unknown", id}
	case severities[health.Problem] > 0:
		return verdict{"bad", count(severities[health.Problem], "problem"), id}
	case severities[health.Warning] > 0:
		return verdict{"good", "Healthy, with " + count(severities[health.Warning], "warning"), id}
	default:
		return verdict{"good", "Healthy", id}
	}
}

func (c *console) page(section string, build func(request) (view, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, p := range c.probes() {
			p.watch()
		}
		state, status := c.health.read(), http.StatusOK
		v, err := choose(r.URL, state, build)
		if refused, ok := errors.AsType[refusal](err); ok {
			v, status = view{title: http.StatusText(refused.status), template: "refused", data: refused.reason}, refused.status
		}
		f := frame{Title: v.title, Section: section, Source: r.URL.RequestURI(), RestMillis: (interval + v.rest).Milliseconds(), Verdict: verdictOf(state), Kind: v.template}
		if v.still {
			f.Source = statusPath
		}
		whole, err := f.render(v)
		if err != nil {
			http.Error(w, "The page could not be made: "+err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(status)
		_, _ = w.Write(whole) // The reader may have left.
	}
}

// choose shows no figure at all of a cluster that is out of reach, though some probes may have yet to find out.
func choose(at *url.URL, state reading[Health], build func(request) (view, error)) (view, error) {
	if errors.Is(state.Err, ErrUnreachable) && at.Path != statusPath {
		return view{title: "Unreachable", template: "unreachable", data: state}, nil
	}
	query, err := url.ParseQuery(at.RawQuery)
	if err != nil {
		return view{}, badRequest("The address is malformed: %v.", err)
	}
	name := cmp.Or(query.Get("window"), windows[0].Name)
	i := slices.IndexFunc(windows, func(w window) bool { return w.Name == name })
	if i < 0 {
		return view{}, badRequest("The window is %q, but must be 5m, 15m or 1h.", name)
	}
	return build(request{at.Path, query, window{name, windows[i].length, time.Now()}})
}

func (f frame) render(v view) ([]byte, error) {
	var inner, whole bytes.Buffer
	if v.template != "" {
		if err := templates.ExecuteTemplate(&inner, v.template, v.data); err != nil {
			return nil, err
		}
	}
	f.View = template.HTML(inner.String())
	err := templates.ExecuteTemplate(&whole, "frame", f)
	return whole.Bytes(), err
}

// pager is one page of a long list.
type pager struct {
	First, Last, Total int
	Previous, Next     string
}

const rowsOnAPage = 50

// paginate gives the last page for any that is past the end, since a list may shrink under a reader.
func paginate[T any](r request, rows []T) ([]T, pager, error) {
	page, err := r.number("page", 1)
	page = max(1, min(page, (len(rows)+rowsOnAPage-1)/rowsOnAPage))
	p := pager{First: (page-1)*rowsOnAPage + 1, Last: min(page*rowsOnAPage, len(rows)), Total: len(rows)}
	if page > 1 {
		p.Previous = r.With("page", page-1)
	}
	if p.Last < p.Total {
		p.Next = r.With("page", page+1)
	}
	return rows[p.First-1 : p.Last], p, err
}

// matching keeps the things whose names contain the page's filter, in any letter case.
func matching[T any](r request, all []T, name func(T) string) []T {
	filter := strings.ToLower(strings.TrimSpace(r.Get("filter")))
	return slices.DeleteFunc(slices.Clone(all), func(thing T) bool { return !strings.Contains(strings.ToLower(name(thing)), filter) })
}
