package logging

import (
	"fmt"
	"slices"

	"github.com/hashicorp/go-hclog"
)

// newLogger is hclog.New, but for values that know how to print themselves: in
// JSON, hclog would write a partition as {} and a duration as a bare number.
func newLogger(o *hclog.LoggerOptions) hclog.Logger {
	if o.JSONFormat {
		return spelling{hclog.New(o)}
	}
	return hclog.New(o)
}

// spelling gives its Logger each fmt.Stringer as text.
type spelling struct{ hclog.Logger }

func spell(args []any) []any {
	args = slices.Clone(args)
	for i, arg := range args {
		if _, ok := arg.(fmt.Stringer); ok {
			args[i] = fmt.Sprint(arg)
		}
	}
	return args
}

func (l spelling) Log(level hclog.Level, msg string, args ...any) {
	if level >= l.GetLevel() {
		l.Logger.Log(level, msg, spell(args)...)
	}
}

func (l spelling) Trace(msg string, args ...any)  { l.Log(hclog.Trace, msg, args...) }
func (l spelling) Debug(msg string, args ...any)  { l.Log(hclog.Debug, msg, args...) }
func (l spelling) Info(msg string, args ...any)   { l.Log(hclog.Info, msg, args...) }
func (l spelling) Warn(msg string, args ...any)   { l.Log(hclog.Warn, msg, args...) }
func (l spelling) Error(msg string, args ...any)  { l.Log(hclog.Error, msg, args...) }
func (l spelling) With(args ...any) hclog.Logger  { return spelling{l.Logger.With(spell(args)...)} }
func (l spelling) Named(name string) hclog.Logger { return spelling{l.Logger.Named(name)} }
