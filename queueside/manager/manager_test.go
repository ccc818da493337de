package manager_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/manager/managertest"
)

func put(rig *managertest.Rig, queue string, messages ...queueside.Message) {
	rig.Run(func(tx *manager.Tx) {
		for _, msg := range messages {
			tx.Put(queue, &msg)
		}
	})
}

func text(body string) queueside.Message { return queueside.Message{From: "bob", Body: []byte(body)} }

func wantBodies(t *testing.T, got []queueside.Message, want ...string) {
	t.Helper()
	var bodies []string
	for _, msg := range got {
		bodies = append(bodies, string(msg.Body))
	}
	if !slices.Equal(bodies, want) {
		t.Errorf("got messages %q, want %q", bodies, want)
	}
}

func TestJumpOfTheClockExpiresNothing(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for _, jump := range []time.Duration{50 * year, -50 * year} {
		rig := managertest.Start(t, "queues: {q: {ttl: 1h}}", nil)
		delayed := text("delayed")
		delayed.Delay = time.Minute
		put(rig, "q", text("kept"), delayed)
		rig.Jump(jump)
		rig.Restart(time.Second)
		wantBodies(t, rig.Drain("q"), "kept")
		rig.Pass(time.Minute)
		wantBodies(t, rig.Drain("q"), "delayed")
	}
}

func TestTimeStoppedCountsTowardsExpiry(t *testing.T) {
	rig := managertest.Start(t, "queues: {q: {ttl: 1h}}", nil)
	put(rig, "q", text("old"))
	rig.Restart(2 * time.Hour)
	wantBodies(t, rig.Drain("q"))
	wantBodies(t, rig.Drain("dead"), "old")
}

func TestRestartReturnsLiveClaimsCountingOnlyTheOldest(t *testing.T) {
	rig := managertest.Start(t, "queues: {q: {}}", nil)
	put(rig, "q", text("durable"), text("oldest"), text("newer"))
	rig.Run(func(tx *manager.Tx) {
		tx.Claim("q", manager.Taker{Owner: "durable"})
		tx.Claim("q", manager.Taker{Owner: tx.LiveOwner("c"), Number: 1})
		tx.Claim("q", manager.Taker{Owner: tx.LiveOwner("c"), Number: 2})
	})
	rig.Restart(0)
	got := rig.Drain("q")
	wantBodies(t, got, "oldest", "newer")
	if len(got) == 2 && (got[0].Deliveries != 2 || got[1].Deliveries != 1) {
		t.Errorf("deliveries are %d and %d, want 2 and 1", got[0].Deliveries, got[1].Deliveries)
	}
}

func TestDeadLetterNeverVanishes(t *testing.T) {
	rig := managertest.Start(t, "queues: {q: {ttl: 1s, dead_letter: failed}, failed: {max_depth: 1, ttl: 1m, dead_letter: q}}", nil)
	put(rig, "q", text("fits"), text("overflows"))
	rig.Pass(time.Second)
	wantBodies(t, rig.Drain("dead"), "overflows")
	rig.Pass(time.Minute)
	rig.Pass(100 * 24 * time.Hour)
	got := rig.Drain("dead")
	if wantBodies(t, got, "fits"); len(got) == 1 && got[0].Extras().Origin != "q" {
		t.Errorf("origin is %q, want the first one", got[0].Extras().Origin)
	}
}

func TestRoom(t *testing.T) {
	rig := managertest.Start(t, `{queues: {deep: {max_depth: 2}, wide: {max_bytes: 10}, "made.*": {}}, limits: {user_queues: 1}}`, nil)
	put(rig, "deep", text("a"))
	put(rig, "wide", text("12345678"))
	put(rig, "made.1", text("a"))
	rig.Restart(0)
	check := func(user, queue string, messages, bytes int64, want queueside.Code) {
		t.Helper()
		var got queueside.Code
		rig.Run(func(tx *manager.Tx) {
			if refusal := tx.CheckRoom(user, queue, messages, bytes); refusal != nil {
				got = refusal.Code
			}
		})
		if got != want {
			t.Errorf("%s putting %d messages of %d bytes on %s: got %q, want %q", user, messages, bytes, queue, got, want)
		}
	}
	check("bob", "deep", 1, 1, "")
	check("bob", "deep", 2, 1, queueside.QueueFull)
	check("bob", "wide", 1, 2, "")
	check("bob", "wide", 1, 3, queueside.QueueFull)
	check("bob", "made.1", 1, 1, "")
	check("bob", "made.2", 1, 1, queueside.LimitExceeded)
	check("eve", "made.2", 1, 1, "")
	rig.Drain("made.1")
	rig.Run(func(tx *manager.Tx) { tx.RemoveQueue("made.1") })
	check("bob", "made.2", 1, 1, "")
}

func TestBlobReadsAtAnyOffsetAndIsFreed(t *testing.T) {
	rig := managertest.Start(t, "queues: {a: {}, b: {}}", nil)
	random := rand.New(rand.NewPCG(1, 2))
	var body []byte
	var sizes []int
	msg := text("")
	rig.Run(func(tx *manager.Tx) {
		id := queueside.NewID()
		for part := uint32(1); part <= 1500; part++ {
			chunk := bytes.Repeat([]byte{byte(part)}, []int{0, 7, 7, 7, 100}[random.IntN(5)])
			body, sizes = append(body, chunk...), append(sizes, len(chunk))
			tx.WriteChunk(id, part, chunk)
		}
		tx.SealBlob(id, slices.Values(sizes), &msg)
		tx.Put("a", &msg)
		tx.Put("b", &msg)
	})
	wantBodies(t, rig.Drain("a"), string(body))
	rig.Restart(0)
	rig.Run(func(tx *manager.Tx) {
		for range 2000 {
			offset, limit := random.IntN(len(body)+1), random.IntN(300)
			if got := tx.ReadBody(&msg, int64(offset), limit); !bytes.Equal(got, body[offset:min(len(body), offset+limit)]) {
				t.Errorf("%d bytes from %d are wrong", limit, offset)
			}
		}
	})
	wantBodies(t, rig.Drain("b"), string(body))
	if left := rig.Leftovers(queueside.SpaceBlob, queueside.SpaceChunk); len(left) > 0 {
		t.Errorf("%d records of the blob are left", len(left))
	}
}

type windowed struct {
	name string
	room int
	got  int
}

func (w *windowed) Offer(tx *manager.Tx) bool {
	if w.got == w.room || tx.Claim("q", manager.Taker{Owner: w.name, Number: uint64(w.got)}) == nil {
		return false
	}
	w.got++
	return true
}

func TestConsumersTakeTurnsWithinTheirWindows(t *testing.T) {
	rig := managertest.Start(t, "queues: {q: {}}", nil)
	consumers := []*windowed{{name: "a", room: 1}, {name: "b", room: 100}, {name: "c", room: 100}}
	rig.Run(func(tx *manager.Tx) {
		for _, c := range consumers {
			tx.Watch("q", c)
		}
	})
	put(rig, "q", slices.Repeat([]queueside.Message{text("m")}, 11)...)
	for range 4 {
		put(rig, "q", text("m"))
	}
	if got := []int{consumers[0].got, consumers[1].got, consumers[2].got}; !slices.Equal(got, []int{1, 7, 7}) {
		t.Errorf("consumers got %v, want [1 7 7]", got)
	}
}

func TestClosedManagerRefusesJobs(t *testing.T) {
	rig := managertest.Start(t, "queues: {q: {}}", nil)
	if err := rig.Close(); err != nil {
		t.Fatal(err)
	}
	if err := rig.Do(t.Context(), func(*manager.Tx) { t.Error("a job ran") }); !errors.Is(err, manager.ErrClosed) {
		t.Errorf("got %v, want ErrClosed", err)
	}
}
