package main

// #include <stdlib.h>
// #include <librdkafka/rdkafka.h>
import "C"

import (
	"errors"
	"fmt"
	"log"
	"strings"
	"time"
	"unsafe"
)

// visit writes a record to a topic, and reads it back in a group. A token is for OAUTHBEARER: Debian builds
// the library without libcurl, so it cannot fetch its own.
func visit(topic, token string, properties []string) error {
	const greeting = "hello"
	p := newProducer(properties, topic, C.RD_KAFKA_EVENT_DR|C.RD_KAFKA_EVENT_ERROR)
	if err := errors.Join(setToken(p.handle, token), p.produce(0, []byte(greeting))); err != nil {
		return err
	}
	if err := p.awaitDelivery(); err != nil {
		return err
	}
	c := newConsumer(properties)
	if err := errors.Join(setToken(c.handle, token), c.subscribe(topic)); err != nil {
		return err
	}
	records, err := c.poll(batchLimit)
	if err == nil && (len(records) != 1 || records[0].value != greeting) {
		return fmt.Errorf("wrote %q and read %v", greeting, records)
	}
	return err
}

func setToken(handle *C.rd_kafka_t, token string) error {
	if token == "" {
		return nil
	}
	var reason [512]C.char
	value, principal := C.CString(token), C.CString("unused")
	defer C.free(unsafe.Pointer(value))
	defer C.free(unsafe.Pointer(principal))
	expiry := C.int64_t(time.Now().Add(time.Hour).UnixMilli())
	if C.rd_kafka_oauthbearer_set_token(handle, value, expiry, principal, nil, 0, &reason[0], C.size_t(len(reason))) != C.RD_KAFKA_RESP_ERR_NO_ERROR {
		return errors.New(C.GoString(&reason[0]))
	}
	return nil
}

// awaitDelivery also returns at a refused login, which the library would try again for ever.
func (p *producer) awaitDelivery() error {
	queue := C.rd_kafka_queue_get_main(p.handle)
	defer C.rd_kafka_queue_destroy(queue)
	for {
		event := C.rd_kafka_queue_poll(queue, patienceMillis)
		if event == nil {
			continue
		}
		if C.rd_kafka_event_type(event) == C.RD_KAFKA_EVENT_DR {
			code := C.rd_kafka_event_message_next(event).err
			C.rd_kafka_event_destroy(event)
			return fromCode(code)
		}
		code, text := C.rd_kafka_event_error(event), C.GoString(C.rd_kafka_event_error_string(event))
		C.rd_kafka_event_destroy(event)
		// Under TLS 1.3 a certificate is refused after the handshake, and the library reports a failed read.
		if code == C.RD_KAFKA_RESP_ERR__AUTHENTICATION || strings.Contains(text, " alert ") {
			return errors.New(text)
		}
		log.Print(text)
	}
}
