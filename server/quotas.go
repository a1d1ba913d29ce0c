package server

func (b *Broker) enforceQuotas() {}
