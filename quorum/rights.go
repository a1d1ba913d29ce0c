package quorum

func (c *Controller) enforceRights() {}
