package config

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
