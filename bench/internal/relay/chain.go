package relay

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/bench/internal/host"
)

// A Chain is some relays on loopback, with this process at both ends. Should this process die, their input ends and so do they.
type Chain struct {
	first, last *net.TCPConn
	relays      []*exec.Cmd
	blocks      uint64 // sent so far
}

// Start runs copies of this program as relays, whose files are in dir. The caller closes the Chain.
func Start(dir string, relays int) (*Chain, error) {
	c := &Chain{}
	var err error
	if c.first, c.last, err = link(); err != nil {
		return nil, err
	}
	for i := range relays {
		if err := c.extend(filepath.Join(dir, fmt.Sprintf("relay-%d.log", i))); err != nil {
			c.Close()
			return nil, fmt.Errorf("starting a relay: %w", err)
		}
	}
	return c, nil
}

// link returns the two ends of a new connection.
func link() (sender, receiver *net.TCPConn, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if sender, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		return nil, nil, err
	}
	if receiver, err = listener.AcceptTCP(); err != nil {
		sender.Close()
		return nil, nil, err
	}
	return sender, receiver, nil
}

// extend hands the chain's last socket to a new relay.
func (c *Chain) extend(path string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	in, err := c.last.File()
	if err != nil {
		return err
	}
	defer in.Close()
	sender, receiver, err := link()
	if err != nil {
		return err
	}
	defer sender.Close()
	c.last.Close()
	c.last = receiver
	out, err := sender.File()
	if err != nil {
		return err
	}
	defer out.Close()
	cmd := exec.Command(program)
	cmd.Env = append(os.Environ(), fileVariable+"="+path)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, os.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	c.relays = append(c.relays, cmd)
	return nil
}

// Pass sends numbered blocks through the chain, and checks that each comes out whole and in its turn.
func (c *Chain) Pass(ctx context.Context, blocks int) error {
	const numberAt = 4
	from := c.blocks
	c.blocks += uint64(blocks)
	ends, ctx := errgroup.WithContext(ctx)
	ends.Go(func() error {
		defer context.AfterFunc(ctx, func() { _ = c.first.SetDeadline(time.Now()) })()
		block := make([]byte, BlockBytes)
		for number := from; number < c.blocks; number++ {
			binary.BigEndian.PutUint64(block[numberAt:], number)
			seal(block)
			if _, err := c.first.Write(block); err != nil {
				return fmt.Errorf("sending block %d to the relays: %w", number, err)
			}
		}
		return nil
	})
	ends.Go(func() error {
		defer context.AfterFunc(ctx, func() { _ = c.last.SetDeadline(time.Now()) })()
		block := make([]byte, BlockBytes)
		for number := from; number < c.blocks; number++ {
			if _, err := io.ReadFull(c.last, block); err != nil {
				return fmt.Errorf("receiving block %d from the relays: %w", number, err)
			}
			if !isWhole(block) || binary.BigEndian.Uint64(block[numberAt:]) != number {
				return fmt.Errorf("the relays changed block %d", number)
			}
		}
		return nil
	})
	return ends.Wait()
}

// CPU is the processor time that the relays have used, all together.
func (c *Chain) CPU() (total time.Duration, err error) {
	for _, cmd := range c.relays {
		used, failure := host.CPU(cmd.Process.Pid)
		total, err = total+used, errors.Join(err, failure)
	}
	return total, err
}

// Close ends the relays, and leaves their files.
func (c *Chain) Close() {
	for _, cmd := range c.relays {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	c.first.Close()
	c.last.Close()
}
