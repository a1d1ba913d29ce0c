package quorum

func (c *Controller) enforceQuotas() {}
