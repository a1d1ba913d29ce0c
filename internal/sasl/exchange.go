package sasl

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// Identity is who has logged in.
type Identity struct {
	User string
	// Expires is when the credential stops being good, or zero for never.
	Expires time.Time
}

// An Exchange is the server's side of one login.
type Exchange interface {
	// Step answers a client's message, and may wait until ctx ends. The login is over once it
	// returns an Identity or a Refusal. It keeps nothing of message.
	Step(ctx context.Context, message []byte) (reply []byte, who *Identity, refused *Refusal)
}

// Refusal is why a login failed.
type Refusal struct {
	// Told is for the client. If it is empty, the client learns only that its credentials are invalid.
	Told string
	// Reason is for the server's log.
	Reason string
}

func refusef(told, format string, args ...any) *Refusal {
	return &Refusal{Told: told, Reason: fmt.Sprintf(format, args...)}
}

func refuseProxy(user, as string) *Refusal {
	return refusef("Authentication failed: Client requested an authorization id that is different from username",
		"user %.100q asked to act as %.100q", user, as)
}

var nameUnescaper = strings.NewReplacer("=2C", ",", "=3D", "=")

// unescapeName reads a saslname of RFC 5802.
func unescapeName(escaped string) (name string, ok bool) {
	escapes := strings.Count(escaped, "=2C") + strings.Count(escaped, "=3D")
	return nameUnescaper.Replace(escaped), escaped != "" && escapes == strings.Count(escaped, "=")
}

// cutGS2Header splits off what SCRAM and OAUTHBEARER start with (RFC 5801). Channel binding is not offered.
func cutGS2Header(message string) (authorization, rest string, ok bool) {
	fields := strings.SplitN(message, ",", 3)
	if len(fields) < 3 || fields[0] != "n" && fields[0] != "y" {
		return "", "", false
	}
	if fields[1] == "" {
		return "", fields[2], true
	}
	authorization, ok = strings.CutPrefix(fields[1], "a=")
	return authorization, fields[2], ok
}
