// Command librdkafka is a teller of the bank in test/internal/bank, on the system's librdkafka. Its
// arguments are the library's properties, as NAME=VALUE. It is a module of its own, so that
// Kontiki builds without a C compiler.
//
// With the arguments visit TOPIC TOKEN before the properties, it only tries to log in, write and read,
// and prints "ok" or what went wrong.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"syscall"
)

// batchLimit bounds the orders of one transaction.
const batchLimit = 500

var answers = bufio.NewScanner(os.Stdin)

func say(step string) (answer string) {
	fmt.Println(step)
	if !answers.Scan() {
		log.Fatal("the bank has gone")
	}
	return answers.Text()
}

// The library keeps its last error by thread, and the signal at the parent's death outlasts only the first thread's exec.
func init() { runtime.LockOSThread() }

func main() {
	if len(os.Args) > 3 && os.Args[1] == "visit" {
		if err := visit(os.Args[2], os.Args[3], os.Args[4:]); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println("ok")
		}
		return
	}
	err := work(newProducer(os.Args[1:], "ledger", noEvents), newConsumer(os.Args[1:]))
	say(fmt.Sprintf("failed %q", err))
	// Unlike closing the clients, this does not wait for a broker that may be gone.
	log.Fatal(syscall.Exec("/proc/self/exe", os.Args, os.Environ()))
}

// work returns when the clients are of no more use.
func work(p *producer, c *consumer) error {
	if err := p.initTransactions(); err != nil {
		return err
	}
	say("ready")
	if err := c.subscribe("orders"); err != nil {
		return err
	}
	for {
		orders, err := c.poll(batchLimit)
		if err != nil {
			return err
		}
		if err = transfer(p, c, orders); err == nil {
			say("committed")
			continue
		}
		if !errors.Is(err, errMustAbort) {
			return err
		}
		log.Print(err)
		if err := errors.Join(p.abort(), c.rewind(orders)); err != nil {
			return err
		}
		say("aborted")
	}
}

func transfer(p *producer, c *consumer, orders []record) error {
	transaction := say("begun")
	if err := p.begin(); err != nil {
		return err
	}
	for _, step := range []string{"debited", "credited"} {
		for _, r := range orders {
			var id, from, account, amount int
			if _, err := fmt.Sscan(r.value, &id, &from, &account, &amount); err != nil {
				log.Fatalf("the order %q: %v", r.value, err)
			}
			if step == "debited" {
				account, amount = from, -amount
			}
			if err := p.produce(account, fmt.Appendf(nil, "%s %d %d", transaction, id, amount)); err != nil {
				return err
			}
		}
		if err := p.flush(); err != nil {
			return err
		}
		if say(step) == "abort" {
			return errMustAbort
		}
	}
	if err := p.sendOffsets(c, orders); err != nil {
		return err
	}
	say("offered")
	return p.commit()
}
