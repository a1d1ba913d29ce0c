package api

import "github.com/twmb/franz-go/pkg/kmsg"

type rights struct{}

// A Rule says who may make a request.
type Rule struct{}

// Open lets anyone who has a connection make the request.
var Open = Rule{}

func (Rule) guard(run func(*Call, kmsg.Request)) func(*Call, kmsg.Request) { return run }
