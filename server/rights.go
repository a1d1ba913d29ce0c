package server

func (b *Broker) enforceRights() {}
