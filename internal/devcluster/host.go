package devcluster

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// reservationPort is held on a host for as long as the host is reserved.
const reservationPort = defaultBrokerPort - 1

// ReserveHost returns a loopback address that no other caller, in any process, gets
// until release is called or this process ends. Fixed ports on it cannot collide,
// so a node can stop and come back on the same address.
func ReserveHost() (host string, release func(), err error) {
	for range 100 {
		host = fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(254), rand.IntN(256), 1+rand.IntN(254))
		var reservation net.Listener
		if reservation, err = net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(reservationPort))); err == nil {
			return host, func() { reservation.Close() }, nil
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return "", nil, fmt.Errorf("reserving a loopback address: %w", err)
}
