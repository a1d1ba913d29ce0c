package reactor

import (
	"fmt"
	"io"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func cpuTime() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkRoundTrip compares handling in place with the RequestChannel. The CPU
// time includes the clients'.
func BenchmarkRoundTrip(b *testing.B) {
	for _, conns := range []int{1, 64} {
		for _, queue := range []bool{false, true} {
			b.Run(fmt.Sprintf("conns=%d/queue=%v", conns, queue), func(b *testing.B) {
				r := start(b, Options{alwaysQueue: queue})
				request := framed(sized(echo, 200))
				var clients sync.WaitGroup
				b.ReportAllocs()
				b.ResetTimer()
				before := cpuTime()
				for range conns {
					c, reply := r.dial(), make([]byte, len(request))
					clients.Go(func() {
						for range b.N/conns + 1 {
							_, _ = c.Write(request)
							if _, err := io.ReadFull(c, reply); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				clients.Wait()
				b.ReportMetric(float64(cpuTime()-before)/float64(b.N), "cpu-ns/op")
			})
		}
	}
}
