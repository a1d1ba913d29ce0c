package devcluster

import "regexp"

var crash = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE)`)

// FindCrash returns a node's log from its first panic or data race on, or nothing if it has none.
func FindCrash(log string) string {
	if at := crash.FindStringIndex(log); at != nil {
		return log[at[0]:]
	}
	return ""
}
