package api

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// A Rule says who may make a request. It runs before the handler, on a processor, so it must not block.
type Rule struct {
	judge     func(*Call, kmsg.Request) error // runs only with an authorizer
	unguarded error                           // refuses the request if there is none
	tell      func(kmsg.Request, kmsg.Response, Note)
	nodesOnly bool
	requests  []reflect.Type // that its functions take
}

var (
	// Open lets anyone who has a connection make the request.
	Open = Rule{}
	// ByController is for a Forwarded request, which the controller judges as its first caller's,
	// or refuses if it has no authorizer and this node has one.
	ByController = Rule{}
	// ByHandler is for a request whose handler shows each caller only what it may see.
	ByHandler = Check(func(*Call, kmsg.Request) error { return nil })
	// Nodes is for the requests of brokers and controllers. Such a caller can read all metadata and records.
	Nodes = Rule{judge: OnCluster(kmsg.ACLOperationClusterAction).judge, nodesOnly: true}
)

// Check refuses the whole request with judge's error. judge may also Withhold parts of it, and Amend the reply.
func Check[R kmsg.Request](judge func(*Call, R) error) Rule {
	return Rule{
		judge:    func(c *Call, req kmsg.Request) error { return judge(c, req.(R)) },
		requests: []reflect.Type{reflect.TypeFor[R]()},
	}
}

// OnCluster needs all of some operations on the cluster.
func OnCluster(ops ...kmsg.ACLOperation) Rule {
	return Check(func(c *Call, _ kmsg.Request) error {
		for _, op := range ops {
			if err := c.Need(op, Cluster); err != nil {
				return err
			}
		}
		return nil
	})
}

// WithoutAuthorizer refuses every request with err on a node that has no authorizer.
func (r Rule) WithoutAuthorizer(err error) Rule {
	r.unguarded = err
	return r
}

// A Note puts one change in the audit log, with its error code. details alternate names and values.
type Note func(code int16, details ...any)

// Audited has tell note the changes that a request asked for. It is given what the Rule let
// through and the reply to that, and must not read the request's []byte fields.
func Audited[R kmsg.Request, A kmsg.Response](r Rule, tell func(R, A, Note)) Rule {
	r.tell = func(req kmsg.Request, resp kmsg.Response, note Note) { tell(req.(R), resp.(A), note) }
	r.requests = append([]reflect.Type{reflect.TypeFor[R]()}, r.requests...)
	return r
}

// guard returns route's handler behind the Rule.
func (r Rule) guard(route *Route) func(*Call, kmsg.Request) {
	for _, taken := range r.requests {
		if !reflect.TypeOf(route.newRequest()).AssignableTo(taken) {
			panic("api: " + route.name + " has the rule of " + taken.String())
		}
	}
	run := route.run
	return func(c *Call, req kmsg.Request) {
		rights, err := &c.server.rights, r.unguarded
		if rights.authorizer != nil && r.judge != nil {
			if err = rights.authorizer.Admits(c.Principal); err == nil {
				err = r.judge(c, req)
			}
		}
		if err != nil {
			c.answer(req, nil, err)
			return
		}
		if r.tell != nil && rights.audit != nil {
			Amend(c, func(resp kmsg.Response) { r.tell(req, resp, c.note) })
		}
		run(c, req)
	}
}

func (c *Call) note(code int16, details ...any) {
	outcome := "done"
	switch code {
	case 0:
	case kerr.NotController.Code: // The caller goes on to the active one.
		return
	default:
		outcome = kerr.TypedErrorForCode(code).Message
	}
	c.server.rights.audit.Changed(c.origin(), outcome, details...)
}

// unabandoned is for the error of a handler whose caller has left. The change that it asked
// for may go ahead all the same, so the audit log must see a reply.
func (c *Call) unabandoned(err error) error {
	if err != nil && c.amend != nil && c.Context().Err() != nil && wire.Code(err) == kerr.UnknownServerError.Code {
		return wire.Errorf(kerr.RequestTimedOut, "the request may have taken effect: %v", err)
	}
	return err
}

// Amend has f change the reply before it is sent, whether that is the handler's or a refusal. Of several,
// the last to be given runs first. f may run under a coordinator's lock, so it must not block.
func Amend[A kmsg.Response](c *Call, f func(A)) {
	then := c.amend
	c.amend = func(resp kmsg.Response) {
		if f(resp.(A)); then != nil {
			then(resp)
		}
	}
}

// IsAmended reports whether a Rule has something to add to the reply.
func (c *Call) IsAmended() bool { return c.amend != nil }

// Withhold takes out of a list in req the items for which judge returns an error, so that the handler never
// sees them, and puts their entries of ErrorReply in their places in the reply. If there are none, it allocates nothing.
func Withhold[Q any](c *Call, req kmsg.Request, list *[]Q, judge func(*Q) error) {
	var refused []withheld[Q]
	kept := (*list)[:0]
	for i := range *list {
		item := &(*list)[i]
		if err := judge(item); err != nil {
			refused = append(refused, withheld[Q]{item: *item, place: i, err: err})
		} else {
			kept = append(kept, *item)
		}
	}
	if len(refused) > 0 {
		refuseItems(c, req, list, refused)
	}
	*list = kept
}

type withheld[Q any] struct {
	item  Q
	place int
	err   error
	entry reflect.Value
}

// refuseItems overwrites *list, which is part of req.
func refuseItems[Q any](c *Call, req kmsg.Request, list *[]Q, refused []withheld[Q]) {
	byCode := map[int16][]*withheld[Q]{}
	for i := range refused {
		code := wire.Code(refused[i].err)
		byCode[code] = append(byCode[code], &refused[i])
	}
	field := 0
	for _, alike := range byCode {
		*list = each(alike, func(w *withheld[Q]) Q { return w.item })
		refusal := reflect.ValueOf(ErrorReply(req, alike[0].err)).Elem()
		for refusal.Field(field).Kind() != reflect.Slice || refusal.Field(field).Len() == 0 {
			field++
		}
		for i, w := range alike {
			w.entry = refusal.Field(field).Index(i)
		}
	}
	Amend(c, func(resp kmsg.Response) {
		reply := reflect.ValueOf(resp).Elem()
		if code := reply.FieldByName("ErrorCode"); code.IsValid() && !code.IsZero() {
			return
		}
		served := reply.Field(field)
		merged := reflect.MakeSlice(served.Type(), 0, served.Len()+len(refused))
		for _, w := range refused {
			before := min(w.place-merged.Len(), served.Len())
			merged = reflect.Append(reflect.AppendSlice(merged, served.Slice(0, before)), w.entry)
			served = served.Slice(before, served.Len())
		}
		reply.Field(field).Set(reflect.AppendSlice(merged, served))
	})
}
