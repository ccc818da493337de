package configs

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/crypto/bcrypt"
)

// Hash is a stored password: Mosquitto's $6$ or $7$, or bcrypt. Hashes are
// equal when their texts are.
type Hash struct{ text string }

const (
	// newRounds makes guessing 50 times dearer than Mosquitto 2.0's 101 rounds,
	// and still lets one core log in thousands of devices within a minute.
	newRounds = 5000
	// Beyond these, one login would hold a core for many seconds.
	maxRounds     = 10_000_000
	maxBcryptCost = 16
	// Mosquitto 2.0 reads no other length of salt.
	saltBytes = 12
)

var bcryptForm = regexp.MustCompile(`^\$2[aby]\$[0-9]{2}\$[./A-Za-z0-9]{53}$`)

// ParseHash checks the text of a hash. Its errors never repeat the text, which
// may be a password.
func ParseHash(text string) (Hash, error) {
	switch {
	case strings.HasPrefix(text, "$6$"), strings.HasPrefix(text, "$7$"):
		rounds, _, _, ok := splitMosquitto(text)
		if !ok {
			return Hash{}, errors.New("the hash is cut short, damaged, or not in Mosquitto's format")
		}
		if rounds > maxRounds {
			return Hash{}, fmt.Errorf("the hash has more than %d rounds", maxRounds)
		}
		return Hash{text}, nil
	case strings.HasPrefix(text, "$2"):
		cost, err := bcrypt.Cost([]byte(text))
		if err != nil || !bcryptForm.MatchString(text) {
			return Hash{}, errors.New("the bcrypt hash is cut short or damaged")
		}
		if cost > maxBcryptCost {
			return Hash{}, fmt.Errorf("the bcrypt hash has a cost above %d", maxBcryptCost)
		}
		return Hash{text}, nil
	case strings.HasPrefix(text, "$argon2"):
		return Hash{}, errors.New("argon2 hashes are not supported, only Mosquitto's $6$ and $7$, and bcrypt")
	}
	return Hash{}, errors.New("the password is plain text or empty, and must be a hash (Mosquitto's $6$ or $7$, or bcrypt)")
}

// splitMosquitto takes $6$salt$sum or $7$rounds$salt$sum apart.
func splitMosquitto(text string) (rounds int, salt, sum []byte, ok bool) {
	rest, rounds := text[len("$6$"):], 1
	if text[1] == '7' {
		var count string
		count, rest, _ = strings.Cut(rest, "$")
		rounds, _ = strconv.Atoi(count)
	}
	saltText, sumText, _ := strings.Cut(rest, "$")
	salt, saltErr := base64.StdEncoding.DecodeString(saltText)
	sum, sumErr := base64.StdEncoding.DecodeString(sumText)
	return rounds, salt, sum, rounds > 0 && saltErr == nil && sumErr == nil && len(salt) > 0 && len(sum) == sha512.Size
}

// NewHash hashes a password with a fresh salt, in the $7$ form that Mosquitto also reads.
func NewHash(password string) (Hash, error) {
	salt := make([]byte, saltBytes)
	_, _ = rand.Read(salt) // never fails
	sum, err := pbkdf2.Key(sha512.New, password, salt, newRounds, sha512.Size)
	if err != nil {
		return Hash{}, fmt.Errorf("hashing the password: %w", err)
	}
	encode := base64.StdEncoding.EncodeToString
	return ParseHash(fmt.Sprintf("$7$%d$%s$%s", newRounds, encode(salt), encode(sum)))
}

// Verify reports whether this is the hash of password. The zero Hash matches none.
func (h Hash) Verify(password string) bool {
	if h.text == "" {
		return false
	}
	switch h.text[1] {
	case '2':
		return bcrypt.CompareHashAndPassword([]byte(h.text), []byte(password)) == nil
	case '6':
		_, salt, want, _ := splitMosquitto(h.text)
		got := sha512.Sum512(append([]byte(password), salt...))
		return subtle.ConstantTimeCompare(got[:], want) == 1
	case '7':
		rounds, salt, want, _ := splitMosquitto(h.text)
		got, err := pbkdf2.Key(sha512.New, password, salt, rounds, sha512.Size)
		return err == nil && subtle.ConstantTimeCompare(got, want) == 1
	}
	return false
}

// Text returns the hash as files hold it, or "" for the zero Hash.
func (h Hash) Text() string { return h.text }
