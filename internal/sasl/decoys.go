package sasl

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha3"
	"math/big"
	"regexp"
	"slices"
	"strconv"

	"github.com/xdg-go/scram"
)

const (
	// usualIterations is what Kafka's tools and kctl choose unless they are told otherwise.
	usualIterations = 4096
	// mostShapes bounds the work of a login, for each mechanism.
	mostShapes = 16
	// usualSalt stands for the length of a salt like NewSalt's, which varies.
	usualSalt = -1
)

var usualSaltForm = regexp.MustCompile(`^[0-9a-z]{20,26}$`)

// NewSalt returns a random salt that looks like those of Kafka's tools.
func NewSalt() []byte { return inBase36(sha256.Sum256([]byte(rand.Text()))) }

// inBase36 writes 130 of the bits.
func inBase36(random [sha256.Size]byte) []byte {
	n := new(big.Int).SetBytes(random[:])
	return n.Rsh(n, 8*sha256.Size-130).Append(nil, 36)
}

// A shape is what a SCRAM challenge shows of how a credential was made.
type shape struct{ iterations, saltBytes int }

// Decoys makes up credentials for unknown users, in the shapes of the real ones. The zero value knows only the usual shape.
type Decoys struct{ shapes map[string][]shape }

// Imitate adds the shape of a real credential. It must not overlap another call.
func (d *Decoys) Imitate(mechanism string, salt []byte, iterations int) {
	s := shape{iterations, len(salt)}
	if usualSaltForm.Match(salt) {
		s.saltBytes = usualSalt
	}
	if d.shapes == nil {
		d.shapes = map[string][]shape{}
	}
	if known := d.shapes[mechanism]; len(known) < mostShapes && !slices.Contains(known, s) {
		d.shapes[mechanism] = append(known, s)
	}
}

// For gives the same on every node that has the secret, as it would for a real user. No password fits it.
//
// Anyone can test guesses at the secret against the salt, so it must not derive from a password.
func (d *Decoys) For(secret []byte, mechanism, user string) Credential {
	// The highest draw wins, so that a new shape takes over only its share of the names.
	chosen, seed := shape{usualIterations, usualSalt}, []byte(nil)
	shapes := d.shapes[mechanism]
	if len(shapes) == 0 {
		shapes = []shape{chosen}
	}
	for _, s := range shapes {
		draw := keyedHash(scram.SHA256, secret, mechanism+" "+strconv.Itoa(s.iterations)+" "+strconv.Itoa(s.saltBytes)+" "+user)
		if bytes.Compare(draw, seed) > 0 {
			chosen, seed = s, draw
		}
	}
	blank := make([]byte, scramHashes[mechanism]().Size())
	decoy := Credential{Iterations: chosen.iterations, StoredKey: blank, ServerKey: blank}
	if chosen.saltBytes == usualSalt {
		decoy.Salt = inBase36(sha256.Sum256(seed))
	} else {
		decoy.Salt = sha3.SumSHAKE256(seed, chosen.saltBytes)
	}
	return decoy
}
