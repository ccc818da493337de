package torture_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// moment orders what the clients did and saw. Zero is never.
type moment int64

type verdict int

const (
	// undecided means that no commit was sent, and unknown that none was answered.
	undecided verdict = iota
	unknown
	committed
	backedOut
)

// unit is messages that take effect together or not at all.
type unit struct {
	messages []*message
	verdict  verdict
	// sent is when its commit first left, and acknowledged when that was answered.
	sent, acknowledged moment
	// copies is how often it may count: more than once only when resent at QoS 1.
	copies int
}

type message struct {
	unit         *unit
	number, size int
	session      string
	// seen has an entry for each destination that the message is bound for.
	seen map[destination][]*sighting
}

// body can be made again from the number, and no part of it is like another.
func (m *message) body() string {
	body := append(strconv.AppendInt(make([]byte, 0, m.size+20), int64(m.number), 10), ':')
	random := rand.NewPCG(uint64(m.number), 0)
	for end := len(body) + m.size; len(body) < end; {
		for bits := random.Uint64(); bits >= 16 && len(body) < end; bits >>= 4 {
			body = append(body, 'a'+byte(bits&15))
		}
	}
	return string(body)
}

// sighting is one delivery of a message.
type sighting struct {
	// id is the gateway's message_id, where the delivery shows it.
	id string
	// The gateway sent it after asked, and it came at arrived.
	asked, arrived moment
	// once says that the delivery was of a kind that is promised exactly once.
	once bool
	// removed is when the gateway confirmed that the consumer is done with it.
	removed moment
}

// history is all that the clients did and saw.
type history struct {
	clock atomic.Int64

	mu       sync.Mutex
	units    []*unit
	messages []*message
	// owed are the messages that a destination must still see.
	owed map[debt]struct{}
	// noticed are the violations that needed no look at the whole history.
	noticed []violation
}

type debt struct {
	message *message
	to      destination
}

func (h *history) now() moment { return moment(h.clock.Add(1)) }

func (h *history) newUnit() *unit {
	h.mu.Lock()
	defer h.mu.Unlock()
	u := &unit{copies: 1}
	h.units = append(h.units, u)
	return u
}

// add gives a unit a message, and returns its body.
func (h *history) add(u *unit, size int, session string, to ...destination) string {
	m := &message{unit: u, size: size, session: session, seen: map[destination][]*sighting{}}
	for _, d := range to {
		m.seen[d] = nil
	}
	h.mu.Lock()
	m.number = len(h.messages)
	h.messages, u.messages = append(h.messages, m), append(u.messages, m)
	h.mu.Unlock()
	return m.body()
}

// committing is called before a unit's commit is sent.
func (h *history) committing(u *unit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	u.verdict, u.sent = unknown, h.now()
}

// resending allows for one more copy.
func (h *history) resending(u *unit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	u.copies++
}

func (h *history) decide(u *unit, v verdict) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if u.verdict, u.acknowledged = v, h.now(); v == committed {
		h.owe(u)
	}
}

func (h *history) owe(u *unit) {
	for _, m := range u.messages {
		for d, sightings := range m.seen {
			if len(sightings) == 0 {
				h.owed[debt{m, d}] = struct{}{}
			}
		}
	}
}

func (h *history) backlog() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.owed)
}

// see records a delivery.
func (h *history) see(at destination, body string, s *sighting) {
	h.mu.Lock()
	defer h.mu.Unlock()
	digits, _, _ := strings.Cut(body, ":")
	number, err := strconv.Atoi(digits)
	if err != nil || number < 0 || number >= len(h.messages) {
		h.noticed = append(h.noticed, violation{phantom, fmt.Sprintf("%s got %.60q, which nobody sent", at, body)})
		return
	}
	m := h.messages[number]
	earlier, bound := m.seen[at]
	if !bound {
		h.noticed = append(h.noticed, violation{phantom, fmt.Sprintf("%s got message %d, which was not sent there", at, number)})
		return
	}
	if want := m.body(); body != want {
		h.noticed = append(h.noticed, violation{partial, fmt.Sprintf("%s got %d bytes as message %d, which are not the %d sent", at, len(body), number, len(want))})
	}
	s.arrived = h.now()
	m.seen[at] = append(earlier, s)
	delete(h.owed, debt{m, at})
	if m.unit.verdict == unknown {
		h.owe(m.unit) // It has been committed, then.
	}
}

// remove records that deliveries were confirmed as consumed.
func (h *history) remove(sightings ...*sighting) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range sightings {
		s.removed = h.now()
	}
}

func (h *history) notice(kind violationKind, format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.noticed = append(h.noticed, violation{kind, fmt.Sprintf(format, args...)})
}
