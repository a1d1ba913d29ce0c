//go:build !race

package reactor

func noteSend()       {}
func noteReceive(int) {}
