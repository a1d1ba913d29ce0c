package api

import "github.com/twmb/franz-go/pkg/kmsg"

type quotas struct{}

type accounts struct{}

func (q *quotas) run(route *Route, c *Call, req kmsg.Request) { route.run(c, req) }
