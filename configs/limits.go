package configs

import (
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Limits bounds everything that can grow. Those named User… are per user.
type Limits struct {
	// Packet bounds an MQTT packet, and Message a whole message.
	Packet  Size `yaml:"packet"`
	Message Size `yaml:"message"`
	// Commit bounds the copies that one commit makes, which are held in memory.
	Commit Size `yaml:"commit"`
	// Operations and Parts are per transaction, OpenTransactions per client.
	Operations       int `yaml:"operations"`
	Parts            int `yaml:"parts"`
	OpenTransactions int `yaml:"open_transactions"`

	UserTransactions int  `yaml:"user_transactions"`
	UserClients      int  `yaml:"user_clients"`
	UserStaged       Size `yaml:"user_staged"`
	// UserQueues counts queues made on first use.
	UserQueues      int `yaml:"user_queues"`
	UserSessions    int `yaml:"user_sessions"`
	UserRetained    int `yaml:"user_retained"`
	UserConnections int `yaml:"user_connections"`
	// UserSubscriptions counts those of all the user's MQTT sessions.
	UserSubscriptions int `yaml:"user_subscriptions"`

	Connections int `yaml:"connections"`
	// PendingConnections counts those that have not logged in yet.
	PendingConnections int `yaml:"pending_connections"`
	// HTTPConnections counts those of the HTTP listener, logged in or not.
	HTTPConnections int `yaml:"http_connections"`
	// FailedLogins is per minute, address and user name.
	FailedLogins int `yaml:"failed_logins"`

	// Subscriptions, SessionMessages and SessionBytes are per MQTT session.
	Subscriptions   int  `yaml:"subscriptions"`
	SessionMessages int  `yaml:"session_messages"`
	SessionBytes    Size `yaml:"session_bytes"`

	// Instances counts the application instances that make calls.
	Instances     int `yaml:"instances"`
	UserInstances int `yaml:"user_instances"`

	// Store bounds the store; 0 leaves only the disk.
	Store Size `yaml:"store"`
}

func (l *Limits) setDefaults() {
	*l = Limits{
		Packet: MiB, Message: 256 * MiB, Commit: 256 * MiB, Operations: 10_000, Parts: 100_000, OpenTransactions: 64,
		UserTransactions: 200_000, UserClients: 1_000_000, UserStaged: 16 * GiB, UserQueues: 10_000,
		UserSessions: 1_000_000, UserRetained: 1_000_000, UserSubscriptions: 5_000_000,
		Connections: 100_000, PendingConnections: 10_000, HTTPConnections: 10_000, FailedLogins: 20,
		Subscriptions: 1000, SessionMessages: 1_000_000, SessionBytes: GiB,
		Instances: 10_000, UserInstances: 5000,
	}
	l.shareConnections()
}

// shareConnections keeps a tenth of the connections from any one user.
func (l *Limits) shareConnections() { l.UserConnections = l.Connections - l.Connections/10 }

// The bounds of limits.packet: room for a CONNECT, and the most that MQTT can express.
const (
	minPacket = 128
	maxPacket = 256 * MiB
)

func (l *Limits) check(_ *Config, at *spot) {
	if !at.key("user_connections").given && l.Connections > 0 {
		l.shareConnections()
	}
	for field, value := range reflect.ValueOf(*l).Fields() {
		if key := field.Tag.Get("yaml"); key != "store" {
			checkPositive(at.key(key), value.Int())
		}
	}
	if l.Packet < minPacket || l.Packet > maxPacket {
		at.key("packet").fail("must be from %s to %s; larger messages travel as fragments", Size(minPacket), maxPacket)
	}
}

// Size is a number of bytes, written like 512, 64KiB or 1.5GB.
type Size int64

// Units of Size.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

// A comma is left out on purpose: 1,5MiB means different things in different places.
var sizeForm = regexp.MustCompile(`^[0-9][0-9_]*(\.[0-9]+)? *[A-Za-z]*$`)

// UnmarshalText reads a size.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(strings.ReplaceAll(string(text), "_", ""))
	if err != nil || !sizeForm.Match(text) || n > 1<<62 {
		return fmt.Errorf("%q is not a size; write it like 512, 64KiB, 1MiB or 2GB", text)
	}
	*s = Size(n)
	return nil
}

// String writes the size exactly, in the largest unit that divides it.
func (s Size) String() string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for s != 0 && s%KiB == 0 && len(units) > 1 {
		s, units = s/KiB, units[1:]
	}
	return strconv.FormatInt(int64(s), 10) + units[0]
}

// parseDuration reads Go's durations, and whole days before them.
func parseDuration(text string) (time.Duration, error) {
	const day, maxDays = 24 * time.Hour, 36500
	rest, days := strings.ToLower(strings.ReplaceAll(text, " ", "")), uint64(0)
	if before, after, ok := strings.Cut(rest, "d"); ok {
		if n, err := strconv.ParseUint(before, 10, 16); err == nil && n <= maxDays {
			rest, days = "0s"+after, n
		}
	}
	d, err := time.ParseDuration(rest)
	if err != nil || d < 0 || d > maxDays*day {
		return 0, fmt.Errorf("%q is not a duration of up to 100 years; write it with a unit, like 500ms, 30s, 2h or 7d", text)
	}
	return time.Duration(days)*day + d, nil
}
