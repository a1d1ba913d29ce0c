package health

func (c *Census) ofRestore() []Finding {
	switch {
	case c.RestorePending:
		return []Finding{{Severity: Problem, Code: "restore-pending",
			What: "A restore from a backup has begun, and brokers serve nothing until it is finished.", Remedy: "Run `kctl metadata recover`."}}
	case c.Unconfirmed.Count > 0:
		return []Finding{{Severity: Warning, Code: "settings-unconfirmed", Count: c.Unconfirmed.Count, Examples: c.Unconfirmed.Examples,
			What:   count(c.Unconfirmed.Count, "topic") + " without retention or compaction since a restore, so disks will fill.",
			Remedy: "Check the settings with `kctl metadata confirm`."}}
	}
	return nil
}
