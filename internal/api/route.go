package api

import (
	"fmt"
	"math"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// Frames are limited by API, because decoding multiplies them.
const (
	// uncheckedFrameBytes applies to requests whose decoded size is not known beforehand.
	uncheckedFrameBytes = 1 << 20
	// checkedFrameBytes is room for several hundred thousand partitions.
	checkedFrameBytes = 32 << 20
)

// Route is one API: its versions, its limits and its handler.
type Route struct {
	key                     int16
	name                    string
	min, max, advertisedMin int16
	maxFrame                int
	layout                  layout // nil if there is none
	nodesOnly               bool   // its Rule is Nodes
	newRequest              func() kmsg.Request
	run                     func(*Call, kmsg.Request)
}

// A Draft is a Route that lacks its Rule. Serve takes none, so no API is served without one.
type Draft struct{ route Route }

// Needs says who may make the request.
func (d Draft) Needs(rule Rule) Route {
	r := d.route
	r.run, r.nodesOnly = rule.guard(&d.route), rule.nodesOnly
	return r
}

// Parked routes R to f on a handler. The Call is completed by f or, later, by any
// goroutine. f may use the disk, but must not wait for anything else.
func Parked[R kmsg.Request](minVersion, maxVersion int16, f func(*Call, R)) Draft {
	kind := reflect.TypeFor[R]().Elem()
	newRequest := func() kmsg.Request { return reflect.New(kind).Interface().(kmsg.Request) }
	sample := newRequest()
	key := sample.Key()
	r := Route{
		key: key, name: kmsg.NameForKey(key),
		min: minVersion, max: maxVersion, advertisedMin: minVersion,
		maxFrame: uncheckedFrameBytes, layout: layouts[kmsg.Key(key)],
		newRequest: newRequest,
		run:        func(c *Call, req kmsg.Request) { f(c, req.(R)) },
	}
	if minVersion < 0 || minVersion > maxVersion || maxVersion > sample.MaxVersion() {
		panic(fmt.Sprintf("api: %s has no versions %d to %d", r.name, minVersion, maxVersion))
	}
	if key == kmsg.Produce.Int16() {
		r.maxFrame = math.MaxInt32
	} else if r.layout != nil {
		r.maxFrame = checkedFrameBytes
	}
	return Draft{r}
}

// Quick routes R to f on a handler. f answers at once; an error becomes ErrorReply.
func Quick[R kmsg.Request](minVersion, maxVersion int16, f func(*Call, R) (kmsg.Response, error)) Draft {
	return Parked(minVersion, maxVersion, func(c *Call, req R) {
		resp, err := f(c, req)
		c.answer(req, resp, c.unabandoned(err))
	})
}

// Blocking is Quick on a goroutine of its own, so f may wait, until the Call's
// context ends. The connection's next request waits too, and all of the request
// stays valid, unless f calls Proceed.
func Blocking[R kmsg.Request](minVersion, maxVersion int16, f func(*Call, R) (kmsg.Response, error)) Draft {
	return Quick(minVersion, maxVersion, f).onOwnGoroutine()
}

// OwnRoute is Blocking for one of Kontiki's own requests, which are not advertised.
func OwnRoute[Q, A any](own wire.Own[Q, A], f func(*Call, Q) (A, error)) Draft {
	return Draft{Route{
		key: own.Key, name: own.Name, maxFrame: uncheckedFrameBytes,
		newRequest: func() kmsg.Request {
			var body Q
			return own.Request(body)
		},
		run: func(c *Call, decoded kmsg.Request) {
			req := decoded.(*wire.OwnRequest[Q, A])
			body, err := f(c, req.Body)
			if err = c.unabandoned(err); err == nil || !c.abandon(err) {
				c.Reply(req.Reply(body, err))
			}
		},
	}}.onOwnGoroutine()
}

func (d Draft) onOwnGoroutine() Draft {
	run := d.route.run
	d.route.run = func(c *Call, req kmsg.Request) { c.Aside(func() { run(c, req) }) }
	return d
}

// AdvertisedFrom makes ApiVersions claim versions from an older one than is
// served. librdkafka compresses only if Produce starts at 0.
func (r Route) AdvertisedFrom(version int16) Route {
	r.advertisedMin = version
	return r
}

// MaxFrame replaces the limit on the size of a request. By default Produce has
// only socket.request.max.bytes, requests that list topics or partitions have
// 32 MiB and a check of their decoded size, and the rest have 1 MiB.
func (r Route) MaxFrame(bytes int) Route {
	r.maxFrame = bytes
	return r
}

func (r *Route) serves(version int16) bool { return r.min <= version && version <= r.max }

func (r *Route) decode(c *Call, body []byte) (kmsg.Request, error) {
	req := r.newRequest()
	req.SetVersion(c.header.Version)
	size := len(body) * worstExpansion
	if r.layout != nil && size > freeDecodedBytes {
		var err error
		if size, err = r.layout.decodedSize(body, c.header.Version, req.IsFlexible()); err != nil {
			return nil, err
		}
	}
	if size > freeDecodedBytes {
		c.request.Hold(size)
	}
	return req, req.ReadFrom(body)
}
