package reactor

import (
	"crypto/tls"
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
				roundTrips(b, r, conns, 200)
			})
		}
	}
}

// BenchmarkTLS shows what encryption adds.
func BenchmarkTLS(b *testing.B) {
	for _, size := range []int{200, 16 << 10, 1 << 20} {
		for _, config := range []*tls.Config{nil, serverTLS()} {
			b.Run(fmt.Sprintf("bytes=%d/tls=%v", size, config != nil), func(b *testing.B) {
				roundTrips(b, start(b, Options{Processors: 1, Listeners: []Listener{{Name: "TEST", TLS: config}}}), 4, size)
			})
		}
	}
}

func roundTrips(b *testing.B, r *rig, conns, size int) {
	request := framed(sized(echo, size))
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
}
