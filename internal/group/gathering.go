package group

import "sync/atomic"

// A gathering sends a reply once all its parts are in, and the last has been asked for.
type gathering struct {
	open atomic.Int32
	send func()
}

func gather(send func()) *gathering {
	g := &gathering{send: send}
	g.expect()
	return g
}

func (g *gathering) expect() { g.open.Add(1) }

// done is called for each part, and once more after the last expect.
func (g *gathering) done() {
	if g.open.Add(-1) == 0 {
		g.send()
	}
}
