package manager

import (
	"math"

	"github.com/txgate/txgate/queueside"
)

const (
	never = queueside.Time(math.MaxInt64)
	// timersPerGroup keeps a flood of timers from starving jobs.
	timersPerGroup = 256
)

var timerPrefix = queueside.SpaceTimer.Key()

func timerKey(due queueside.Time, subject string) string {
	return queueside.Numbered(timerPrefix, uint64(max(due, 0))) + subject
}

func splitTimerKey(key string) (due queueside.Time, subject string) {
	end := len(timerPrefix) + 8
	return queueside.Time(queueside.KeyNumber(key[:end])), key[end:]
}

// SetTimer has the OnTimer handler of the subject key's space called once, on
// one gateway, when the time comes. A timer is durable. The same one must not
// be set twice.
func (tx *Tx) SetTimer(due queueside.Time, subject string) {
	tx.Create(timerKey(due, subject), []byte{})
	tx.nextTimer = min(tx.nextTimer, due)
}

// StopTimer cancels a timer, if it is set.
func (tx *Tx) StopTimer(due queueside.Time, subject string) { tx.Delete(timerKey(due, subject)) }

// MoveTimer changes a subject's timer from *due to next; zero means none.
func (tx *Tx) MoveTimer(due *queueside.Time, next queueside.Time, subject string) {
	if *due == next {
		return
	}
	if *due != 0 {
		tx.StopTimer(*due, subject)
	}
	if *due = next; next != 0 {
		tx.SetTimer(next, subject)
	}
}

func (tx *Tx) timerChanged(key string) {
	due, _ := splitTimerKey(key)
	tx.nextTimer = min(tx.nextTimer, due)
}

// fireTimers reads one timer at a time, since a handler may stop the next.
func (tx *Tx) fireTimers() {
	timers := queueside.Prefix(timerPrefix).Keys().First(1)
	timers.From = timerKey(tx.nextTimer, "")
	for fired := 0; tx.nextTimer <= tx.now && fired < timersPerGroup && tx.written < tx.groupBytes/2; fired++ {
		first := tx.Scan(timers)
		if len(first) == 0 {
			tx.nextTimer = never
			return
		}
		due, subject := splitTimerKey(first[0].Key)
		if tx.nextTimer = due; due > tx.now {
			return
		}
		tx.Delete(first[0].Key)
		timers.From = timerKey(due, "")
		// A part that the config no longer runs has no handler.
		if handle := tx.m.hooks.timer[queueside.Space(subject[0])]; handle != nil {
			handle(tx, subject)
		}
		timers.From = min(timers.From, timerKey(tx.nextTimer, ""))
	}
}
