package config

import "regexp"

// MayShow reports whether the value of a node's, topic's or group's setting is known
// to be no secret. A setting that this release does not know may be one.
func MayShow(name string) bool {
	for _, d := range []*declaration{nodeSetting(name), groupSettings[name], topicSetting(name)} {
		if d != nil {
			return !d.isSecret()
		}
	}
	return false
}

var leadingName = regexp.MustCompile(`^[\w./-]*`)

// NameOnly shortens a misplaced argument to its start, since a password may follow.
func NameOnly(argument string) string {
	if name := leadingName.FindString(argument); name != argument {
		return name + "..."
	}
	return argument
}
