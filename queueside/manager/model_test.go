package manager_test

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/manager/managertest"
)

const (
	modelDeliveries     = 3
	modelSessionTimeout = 5 * time.Second
)

// item is a message in the model, which is a plain list.
type item struct {
	name         int
	size         int
	priority     uint8
	session      string
	end          bool
	due, expires time.Duration
	order        int
	delayed      bool
	deliveries   uint32
	claim        *manager.Claim
}

func (it *item) body() []byte { return bytes.Repeat([]byte{byte(it.name)}, it.size) }

type hold struct {
	holder string
	until  time.Duration
	letGo  bool
}

type queueModel struct {
	t      *testing.T
	random *rand.Rand
	now    time.Duration
	serial int
	items  []*item
	holds  map[string]*hold
	dead   map[int]string
}

func (m *queueModel) next() int { m.serial++; return m.serial }

func (m *queueModel) remove(it *item, reason string) {
	m.items = slices.DeleteFunc(m.items, func(other *item) bool { return other == it })
	if reason != "" {
		m.dead[it.name] = reason
	}
}

// update does what the timers do.
func (m *queueModel) update() {
	slices.SortStableFunc(m.items, func(a, b *item) int { return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.order, b.order)) })
	for _, it := range slices.Clone(m.items) {
		switch {
		case it.claim == nil && it.expires != 0 && it.expires <= m.now:
			m.remove(it, manager.ReasonExpired)
		case it.delayed && it.due <= m.now:
			it.delayed, it.order = false, m.next()
		}
	}
	for session, h := range m.holds {
		switch {
		case slices.ContainsFunc(m.items, func(it *item) bool { return it.session == session && it.claim != nil }):
		case h.letGo || h.until != 0 && h.until <= m.now:
			delete(m.holds, session)
		case h.until == 0:
			h.until = m.now + modelSessionTimeout
		}
	}
}

func (m *queueModel) put(tx *manager.Tx) {
	r := m.random
	it := &item{name: m.next(), size: []int{0, 10, 3000, 3000, 9000, 70000}[r.IntN(6)], priority: uint8(4 + r.IntN(4)/3)}
	msg := queueside.Message{Corr: strconv.Itoa(it.name), Body: it.body(), Priority: it.priority}
	if r.IntN(3) == 0 {
		it.session, it.end = fmt.Sprint("s", r.IntN(3)), r.IntN(4) == 0
		msg.Session, msg.End = it.session, it.end
	}
	if r.IntN(5) == 0 {
		msg.Delay = time.Duration(1+r.IntN(4)) * time.Second
		it.due, it.delayed = m.now+msg.Delay, it.session == ""
	}
	if r.IntN(4) == 0 {
		msg.TTL = time.Duration(1+r.IntN(8)) * time.Second
		it.expires = m.now + msg.TTL
	}
	it.order = m.next()
	m.items = append(m.items, it)
	tx.Put("q", &msg)
}

func (m *queueModel) available(it *item, taker manager.Taker) bool {
	if it.claim != nil || it.due > m.now || taker.Session != "" && it.session != taker.Session {
		return false
	}
	if it.session == "" {
		return true
	}
	if h := m.holds[it.session]; taker.NoSession || h != nil && h.holder != taker.Holder {
		return false
	}
	return !slices.ContainsFunc(m.items, func(other *item) bool {
		return other.session == it.session && (other.claim == nil && other.order < it.order || other.claim != nil && other.claim.Owner != taker.Owner)
	})
}

func (m *queueModel) claim(tx *manager.Tx) {
	owner := m.random.IntN(4)
	taker := manager.Taker{Owner: fmt.Sprint("owner", owner), Holder: fmt.Sprint("holder", owner/2), Number: uint64(m.next()), Bundled: owner%2 == 0}
	switch m.random.IntN(8) {
	case 0:
		taker.Session = "s1"
	case 1:
		taker.NoSession = true
	}
	var want *item
	for _, it := range m.items {
		if m.available(it, taker) && (want == nil || cmp.Or(cmp.Compare(want.priority, it.priority), cmp.Compare(it.order, want.order)) < 0) {
			want = it
		}
	}
	got := tx.Claim("q", taker)
	if want == nil || got == nil {
		if want != nil || got != nil {
			m.t.Errorf("%+v claimed %+v, want %+v", taker, got, want)
		}
		return
	}
	want.claim, want.deliveries = got, want.deliveries+1
	msg := &got.Message
	if msg.Corr != strconv.Itoa(want.name) || msg.Deliveries != want.deliveries || !bytes.Equal(tx.ReadBody(msg, 0, 1<<20), want.body()) {
		m.t.Errorf("%+v claimed message %s on delivery %d, want %+v", taker, msg.Corr, msg.Deliveries, want)
	}
	if h := m.holds[want.session]; h != nil {
		h.until = 0
	} else if want.session != "" {
		m.holds[want.session] = &hold{holder: taker.Holder}
	}
}

func (m *queueModel) finishClaim(tx *manager.Tx) {
	claimed := slices.DeleteFunc(slices.Clone(m.items), func(it *item) bool { return it.claim == nil })
	if len(claimed) == 0 {
		return
	}
	it := claimed[m.random.IntN(len(claimed))]
	// From the store, as after a restart.
	all, letGo := tx.Claims(it.claim.Owner), true
	c := all[slices.IndexFunc(all, func(c *manager.Claim) bool { return c.Number == it.claim.Number })]
	switch it.claim = nil; m.random.IntN(5) {
	case 0, 1:
		tx.Settle(c)
		m.remove(it, "")
		letGo = it.end
	case 2:
		tx.Return(c, false)
		it.deliveries--
	default:
		if tx.Return(c, true); it.deliveries >= modelDeliveries {
			m.remove(it, manager.ReasonMaxDeliveries)
		}
	}
	if h := m.holds[it.session]; h != nil {
		h.letGo = h.letGo || letGo
	}
}

// sift pages through the queue, removing a few messages.
func (m *queueModel) sift(tx *manager.Tx) {
	unclaimed := map[string]*item{}
	for _, it := range m.items {
		if it.claim == nil {
			unclaimed[strconv.Itoa(it.name)] = it
		}
	}
	for cursor, more := "", true; more; more = cursor != "" {
		page := 1 + m.random.IntN(5)
		cursor = tx.Sift("q", cursor, func(msg *queueside.Message) manager.Choice {
			if page--; page < 0 {
				return manager.Stop
			}
			it := unclaimed[msg.Corr]
			delete(unclaimed, msg.Corr)
			if it == nil {
				m.t.Errorf("Sift showed message %s twice, or after it had gone", msg.Corr)
			} else if m.random.IntN(10) == 0 {
				m.remove(it, "")
				return manager.Remove
			}
			return manager.Keep
		})
	}
	if len(unclaimed) > 0 {
		m.t.Errorf("Sift missed %d messages", len(unclaimed))
	}
}

func (m *queueModel) checkStats(tx *manager.Tx) {
	var want manager.Stats
	for _, it := range m.items {
		switch want.Bytes += int64(it.size); {
		case it.claim != nil:
			want.Claimed++
		case it.delayed:
			want.Delayed++
		default:
			want.Ready++
		}
	}
	if got := tx.Stats("q"); got.Ready != want.Ready || got.Delayed != want.Delayed || got.Claimed != want.Claimed || got.Bytes != want.Bytes {
		m.t.Errorf("stats are %+v, want %+v", got, want)
	}
}

// step does a few things in one group. A return ends the group, since a message
// that comes back expired is dead-lettered by the next.
func (m *queueModel) step(tx *manager.Tx) {
	m.checkStats(tx)
	for range 1 + m.random.IntN(12) {
		switch n := m.random.IntN(40); {
		case n < 13:
			m.put(tx)
		case n < 30:
			m.claim(tx)
		case n < 39:
			m.finishClaim(tx)
			return
		default:
			m.sift(tx)
		}
	}
}

func TestQueueAgreesWithModel(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			rig := managertest.Start(t, fmt.Sprintf("queues: {q: {max_deliveries: %d, session_timeout: %s}}", modelDeliveries, modelSessionTimeout), nil)
			m := &queueModel{t: t, random: rand.New(rand.NewPCG(seed, 1)), holds: map[string]*hold{}, dead: map[int]string{}}
			pass := func(d time.Duration) {
				m.update()
				rig.Pass(0)
				m.now += d
				rig.Pass(d)
				m.update()
			}
			for round := 0; (round < 250 || len(m.items) > 0) && !t.Failed(); round++ {
				if round < 250 {
					rig.Run(m.step)
				} else {
					rig.Run(m.claim)
					rig.Run(m.finishClaim)
				}
				pass(time.Duration(m.random.IntN(8)/7) * time.Second)
				if m.random.IntN(80) == 0 {
					rig.Restart(0)
				}
			}
			dead := rig.Drain(queueside.DeadQueue)
			for _, msg := range dead {
				name, _ := strconv.Atoi(msg.Corr)
				if extra := msg.Extras(); extra.Origin != "q" || extra.Reason != m.dead[name] {
					t.Errorf("dead letter %d has %+v, want reason %q", name, extra, m.dead[name])
				}
			}
			if len(dead) != len(m.dead) || len(dead) == 0 {
				t.Errorf("%d dead letters, want %d and some", len(dead), len(m.dead))
			}
			pass(modelSessionTimeout)
			if left := rig.Leftovers(queueside.SpaceRun, queueside.SpaceDelayed, queueside.SpaceTicket, queueside.SpaceClaim, queueside.SpaceSession,
				queueside.SpaceSessionItem, queueside.SpaceHold, queueside.SpaceBlob, queueside.SpaceChunk, queueside.SpaceTimer); len(left) > 0 {
				t.Errorf("empty queues left records behind: %q", left)
			}
		})
	}
}
