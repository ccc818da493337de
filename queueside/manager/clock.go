package manager

import (
	"time"

	"github.com/txgate/txgate/queueside"
)

// Clock is a machine's two clocks.
type Clock interface {
	// Read returns the time of day, which may jump, and the time since some
	// fixed start, which does not.
	Read() (wall time.Time, elapsed time.Duration)
}

type machineClock struct{ started time.Time }

func (c machineClock) Read() (time.Time, time.Duration) {
	now := time.Now()
	return now, now.Sub(c.started)
}

// storeClock runs on elapsed time, so that a jump of the time of day neither
// expires messages nor forgets outcomes. The time of day measures only how long
// the gateway was stopped.
type storeClock struct {
	source Clock
	// origin is the store's time when no time had elapsed.
	origin queueside.Time
	// lag is the time of day less the store's time, as last recorded.
	lag queueside.Time
	// savedAt is the store's time when it was last recorded.
	savedAt queueside.Time
}

// jumpTolerance is how far the time of day may drift before that is recorded.
const jumpTolerance = queueside.Time(2000)

var clockKey = queueside.SpaceSystem.Key("clock")

func (c *storeClock) read() queueside.Time {
	_, elapsed := c.source.Read()
	return c.origin + queueside.Time(elapsed.Milliseconds())
}

func (c *storeClock) until(t queueside.Time) time.Duration {
	return min(t.Sub(c.read()), tickEvery)
}

func (tx *Tx) advanceClock(storeWall time.Time) {
	c := &tx.clock
	machineWall, elapsed := c.source.Read()
	if storeWall.IsZero() {
		storeWall = machineWall
	}
	wall, since := queueside.Time(storeWall.UnixMilli()), queueside.Time(elapsed.Milliseconds())
	starting := c.origin == 0
	if starting {
		resumed := wall
		if value := tx.Get(clockKey); value != nil {
			d := queueside.NewDecoder(value)
			then, wallThen := queueside.Time(d.Int()), queueside.Time(d.Int())
			tx.Decoded(clockKey, d)
			// A time of day that was behind the store's may just not have been set.
			resumed = then + max(0, wall-max(wallThen, then))
		}
		c.origin = resumed - since
	}
	tx.now = c.origin + since
	if lag := wall - tx.now; starting || max(lag-c.lag, c.lag-lag) > jumpTolerance {
		c.lag = lag
		tx.saveClock()
	}
}

// keepClock records the time beside other writes, about once a second, so that a
// crash cannot set the store's clock far back, whatever the time of day is then.
func (tx *Tx) keepClock() {
	if tx.written > 0 && tx.now.Sub(tx.clock.savedAt) >= tickEvery {
		tx.saveClock()
	}
}

func (tx *Tx) saveClock() {
	tx.clock.savedAt = tx.now
	var e queueside.Encoder
	e.Int(int64(tx.now))
	e.Int(int64(tx.now + tx.clock.lag))
	tx.Set(clockKey, e)
}

// Now is the store's time at the start of the group.
func (tx *Tx) Now() queueside.Time { return tx.now }

// Wall converts the store's time to the time of day.
func (tx *Tx) Wall(t queueside.Time) time.Time { return time.UnixMilli(int64(t + tx.clock.lag)) }

// At converts a time of day to the store's time.
func (tx *Tx) At(wall time.Time) queueside.Time {
	return queueside.Time(wall.UnixMilli()) - tx.clock.lag
}
