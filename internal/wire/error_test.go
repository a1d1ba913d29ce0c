package wire

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestErrorsCrossTheWire(t *testing.T) {
	for _, c := range []struct {
		err     error
		kind    *kerr.Error
		message string
	}{
		{kerr.NotController, kerr.NotController, kerr.NotController.Description},
		{Errorf(kerr.InvalidConfig, "bad %q", "x"), kerr.InvalidConfig, `bad "x"`},
		{fmt.Errorf("topic t: %w", Errorf(kerr.InvalidConfig, "bad")), kerr.InvalidConfig, "topic t: bad"},
		{io.EOF, kerr.UnknownServerError, "EOF"},
	} {
		if got := ErrorFor(Code(c.err), Message(c.err)); !errors.Is(got, c.kind) || got.Error() != c.message {
			t.Errorf("%v arrived as %v with code %d", c.err, got, Code(got))
		}
	}
	if Code(nil) != 0 || Message(nil) != nil || ErrorFor(0, new("ignored")) != nil {
		t.Error("success is not nil and 0")
	}
	for _, message := range []*string{nil, new("")} {
		if got := ErrorFor(41, message); got.Error() != kerr.NotController.Error() {
			t.Errorf("a code without a message reads %q", got)
		}
	}
}

func TestLongMessageFitsTheOldStringEncoding(t *testing.T) {
	message := *Message(Errorf(kerr.InvalidTopicException, "%s", strings.Repeat("🛶", 50_000)))
	if len(message) == 0 || len(message) > math.MaxInt16 || !utf8.ValidString(message) {
		t.Errorf("the message has %d bytes, or was cut inside a character", len(message))
	}
}
