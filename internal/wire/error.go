package wire

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// maxMessageBytes keeps a message that quotes a client's input within the
// 16-bit length of the older string encoding.
const maxMessageBytes = 4096

// refusal is a Kafka error code with a message for the person who caused it.
type refusal struct {
	kind    *kerr.Error
	message string
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }

// Errorf returns an error that reaches the client as kind's code, with the
// formatted message. errors.Is(err, kind) holds.
func Errorf(kind *kerr.Error, format string, args ...any) error {
	return &refusal{kind: kind, message: fmt.Sprintf(format, args...)}
}

// Code finds the Kafka error code in err through any wrapping. It is 0 for nil
// and UNKNOWN_SERVER_ERROR for an error without one.
func Code(err error) int16 {
	if err == nil {
		return 0
	}
	if kind, ok := errors.AsType[*kerr.Error](err); ok {
		return kind.Code
	}
	return kerr.UnknownServerError.Code
}

// Message is the value of a reply's nullable error message field for err.
func Message(err error) *string {
	if err == nil {
		return nil
	}
	if kind, ok := err.(*kerr.Error); ok { //nolint:errorlint // Only a bare code lacks a message of its own.
		return new(kind.Description)
	}
	return new(fmt.Sprintf("%.*s", maxMessageBytes, err.Error()))
}

// ErrorFor turns a reply's code and message back into an error, nil for code 0.
func ErrorFor(code int16, message *string) error {
	if code == 0 {
		return nil
	}
	kind := kerr.TypedErrorForCode(code)
	if message == nil || *message == "" {
		return kind
	}
	return &refusal{kind: kind, message: *message}
}
