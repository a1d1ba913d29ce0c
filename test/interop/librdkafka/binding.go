package main

// #cgo LDFLAGS: -lrdkafka
// #include <stdlib.h>
// #include <librdkafka/rdkafka.h>
import "C"

import (
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"unsafe"
)

// patienceMillis bounds each call that waits for the cluster.
const patienceMillis = 30_000

const noEvents = C.RD_KAFKA_EVENT_NONE

var errMustAbort = errors.New("the transaction must be aborted")

func fromCode(code C.rd_kafka_resp_err_t) error {
	if code == C.RD_KAFKA_RESP_ERR_NO_ERROR {
		return nil
	}
	return errors.New(C.GoString(C.rd_kafka_err2str(code)))
}

func fromError(e *C.rd_kafka_error_t) error {
	if e == nil {
		return nil
	}
	defer C.rd_kafka_error_destroy(e)
	text := C.GoString(C.rd_kafka_error_string(e))
	if C.rd_kafka_error_txn_requires_abort(e) != 0 {
		return fmt.Errorf("%w: %s", errMustAbort, text)
	}
	return errors.New(text)
}

// newHandle ends the program if the library refuses a property. Those of the other kind of client it ignores.
func newHandle(kind C.rd_kafka_type_t, properties []string, events C.int) *C.rd_kafka_t {
	var reason [512]C.char
	conf := C.rd_kafka_conf_new()
	C.rd_kafka_conf_set_events(conf, events)
	for _, property := range properties {
		name, value, _ := strings.Cut(property, "=")
		cName, cValue := C.CString(name), C.CString(value)
		if C.rd_kafka_conf_set(conf, cName, cValue, &reason[0], C.size_t(len(reason))) != C.RD_KAFKA_CONF_OK {
			log.Fatal(C.GoString(&reason[0]))
		}
		C.free(unsafe.Pointer(cName))
		C.free(unsafe.Pointer(cValue))
	}
	handle := C.rd_kafka_new(kind, conf, &reason[0], C.size_t(len(reason)))
	if handle == nil {
		log.Fatal(C.GoString(&reason[0]))
	}
	return handle
}

type producer struct {
	handle *C.rd_kafka_t
	topic  *C.rd_kafka_topic_t
}

func newProducer(properties []string, topic string, events C.int) *producer {
	name := C.CString(topic)
	defer C.free(unsafe.Pointer(name))
	handle := newHandle(C.RD_KAFKA_PRODUCER, properties, events)
	return &producer{handle, C.rd_kafka_topic_new(handle, name, nil)}
}

func (p *producer) initTransactions() error {
	return fromError(C.rd_kafka_init_transactions(p.handle, patienceMillis))
}

func (p *producer) begin() error { return fromError(C.rd_kafka_begin_transaction(p.handle)) }

func (p *producer) produce(partition int, value []byte) error {
	if C.rd_kafka_produce(p.topic, C.int32_t(partition), C.RD_KAFKA_MSG_F_COPY, unsafe.Pointer(&value[0]), C.size_t(len(value)), nil, 0, nil) != 0 {
		return fmt.Errorf("%w: %w", errMustAbort, fromCode(C.rd_kafka_last_error()))
	}
	return nil
}

func (p *producer) flush() error { return fromCode(C.rd_kafka_flush(p.handle, patienceMillis)) }

// sendOffsets adds to the transaction that c has consumed the records.
func (p *producer) sendOffsets(c *consumer, records []record) error {
	list := c.positions(records, 1)
	defer C.rd_kafka_topic_partition_list_destroy(list)
	return fromError(C.rd_kafka_send_offsets_to_transaction(p.handle, list, c.generation, patienceMillis))
}

func (p *producer) commit() error {
	return fromError(C.rd_kafka_commit_transaction(p.handle, patienceMillis))
}

func (p *producer) abort() error {
	return fromError(C.rd_kafka_abort_transaction(p.handle, patienceMillis))
}

type record struct {
	partition C.int32_t
	offset    C.int64_t
	value     string
}

type consumer struct {
	handle *C.rd_kafka_t
	queue  *C.rd_kafka_queue_t
	topic  *C.char
	// generation is taken with the assignment. The library forgets its own when the session
	// expires, and offsets that name no generation are not fenced.
	generation *C.rd_kafka_consumer_group_metadata_t
}

func newConsumer(properties []string) *consumer {
	handle := newHandle(C.RD_KAFKA_CONSUMER, properties, C.RD_KAFKA_EVENT_REBALANCE)
	return &consumer{handle: handle, queue: C.rd_kafka_queue_get_consumer(handle), generation: C.rd_kafka_consumer_group_metadata(handle)}
}

func (c *consumer) subscribe(topic string) error {
	c.topic = C.CString(topic)
	list := C.rd_kafka_topic_partition_list_new(1)
	defer C.rd_kafka_topic_partition_list_destroy(list)
	C.rd_kafka_topic_partition_list_add(list, c.topic, -1)
	return fromCode(C.rd_kafka_subscribe(c.handle, list))
}

// poll waits for a record, and returns it with those that have come since, all of one generation.
func (c *consumer) poll(limit int) (records []record, err error) {
	for len(records) < limit && err == nil {
		var waitMillis C.int
		if len(records) == 0 {
			waitMillis = 100
		}
		if event := C.rd_kafka_queue_poll(c.queue, waitMillis); event != nil {
			records, err = c.handleEvent(event, records)
			C.rd_kafka_event_destroy(event)
		} else if len(records) > 0 {
			return records, nil
		} else if code := C.rd_kafka_fatal_error(c.handle, nil, 0); code != C.RD_KAFKA_RESP_ERR_NO_ERROR {
			return nil, fromCode(code)
		}
	}
	return records, err
}

func (c *consumer) handleEvent(event *C.rd_kafka_event_t, records []record) ([]record, error) {
	switch C.rd_kafka_event_type(event) {
	case C.RD_KAFKA_EVENT_FETCH:
		if m := C.rd_kafka_event_message_next(event); m != nil && m.err == C.RD_KAFKA_RESP_ERR_NO_ERROR {
			records = append(records, record{m.partition, m.offset, C.GoStringN((*C.char)(m.payload), C.int(m.len))})
		}
	case C.RD_KAFKA_EVENT_REBALANCE:
		if C.rd_kafka_event_error(event) != C.RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
			return nil, fromCode(C.rd_kafka_assign(c.handle, nil))
		}
		C.rd_kafka_consumer_group_metadata_destroy(c.generation)
		c.generation = C.rd_kafka_consumer_group_metadata(c.handle)
		return nil, fromCode(C.rd_kafka_assign(c.handle, C.rd_kafka_event_topic_partition_list(event)))
	default:
		log.Print(C.GoString(C.rd_kafka_event_error_string(event)))
	}
	return records, nil
}

// positions lists, for each partition, the offset of its last record plus shift.
func (c *consumer) positions(records []record, shift C.int64_t) *C.rd_kafka_topic_partition_list_t {
	last := map[C.int32_t]C.int64_t{}
	for _, r := range records {
		last[r.partition] = r.offset
	}
	list := C.rd_kafka_topic_partition_list_new(C.int(len(last)))
	for partition, offset := range last {
		C.rd_kafka_topic_partition_list_add(list, c.topic, partition).offset = offset + shift
	}
	return list
}

// rewind has the records come again.
func (c *consumer) rewind(records []record) error {
	backwards := slices.Clone(records)
	slices.Reverse(backwards)
	list := c.positions(backwards, 0)
	defer C.rd_kafka_topic_partition_list_destroy(list)
	// No limit, since version 2.0 gives up on a seek long before the one that it is given.
	err := fromError(C.rd_kafka_seek_partitions(c.handle, list, -1))
	for _, p := range unsafe.Slice(list.elems, list.cnt) {
		err = errors.Join(err, fromCode(p.err))
	}
	return err
}
