package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/kontiki-log/kontiki/bench/internal/host"
)

const farReaderVariable = "KONTIKI_BENCH_READER"

// A pass is one reading of a topic's only partition, from its start to End.
type pass struct {
	Address, Topic string
	End            int64
}

// read goes as fast as records come. After an error it still tells what it had moved.
func (p pass) read(ctx context.Context) (moved transfer, err error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", p.Address)
	if err != nil {
		return moved, err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	conn := bareConn{Conn: socket, fetchWait: 500 * time.Millisecond} // as Kafka's own consumer
	began := time.Now()
	for offset := int64(0); offset < p.End && err == nil; {
		var bytes int
		offset, bytes, err = conn.fetch(&topic{name: p.Topic}, 0, offset)
		moved.bytes += int64(bytes)
	}
	moved.took = time.Since(began)
	return moved, err
}

// A farReader is a consumer in a process of its own, so that it takes no goroutine's turn from the client that is timed.
type farReader struct {
	process *exec.Cmd
	orders  io.WriteCloser
	reports *json.Decoder
}

type passReport struct {
	Bytes int64
	Took  time.Duration
}

// repeatedly is a consumer that starts again at each end, after a call of between.
func (p pass) repeatedly(between func() error) neighbour {
	return func(ctx context.Context) (transfer, error) {
		reader, err := startFarReader()
		if err != nil {
			return transfer{}, err
		}
		failure := host.SetPriority(reader.process.Process.Pid, host.Ordinary) // It has inherited the client's.
		moved, err := reader.repeat(ctx, p, between)
		return moved, errors.Join(failure, err)
	}
}

func startFarReader() (*farReader, error) {
	r := &farReader{process: exec.Command("/proc/self/exe")}
	r.process.Env, r.process.Stderr = append(os.Environ(), farReaderVariable+"=1"), os.Stderr
	reports, err := r.process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if r.orders, err = r.process.StdinPipe(); err != nil {
		return nil, err
	}
	r.reports = json.NewDecoder(reports)
	return r, r.process.Start()
}

// repeat has the reader make passes until ctx ends, and then ends it.
func (r *farReader) repeat(ctx context.Context, p pass, between func() error) (total transfer, err error) {
	defer context.AfterFunc(ctx, func() { r.orders.Close() })()
	for err == nil && json.NewEncoder(r.orders).Encode(p) == nil {
		var report passReport
		err = r.reports.Decode(&report)
		total.bytes, total.took = total.bytes+report.Bytes, total.took+report.Took
		if err == nil && ctx.Err() == nil {
			err = between()
		}
	}
	r.orders.Close()
	if err = errors.Join(err, r.process.Wait()); err == nil && total.bytes == 0 {
		err = errors.New("the reader got nothing")
	}
	return total, err
}

// beFarReaderIfAsked does not return in a process that startFarReader began.
func beFarReaderIfAsked() {
	if os.Getenv(farReaderVariable) == "" {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	passes := make(chan pass)
	go func() {
		defer close(passes)
		defer stop()
		var p pass
		for orders := json.NewDecoder(os.Stdin); orders.Decode(&p) == nil; {
			passes <- p
		}
	}()
	for p := range passes {
		moved, err := p.read(ctx)
		if err == nil || ctx.Err() != nil {
			err = json.NewEncoder(os.Stdout).Encode(passReport{moved.bytes, moved.took})
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "reader:", err)
			os.Exit(1)
		}
	}
	os.Exit(0)
}
