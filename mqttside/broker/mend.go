package broker

import (
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// Mend is the broker's part of manager.Mend. It removes the retained messages
// whose bodies have holes.
func Mend(m *manager.Mending) {
	m.Each(retainedRange("#"), func(stored queueside.Record) {
		if msg := decodeRetained(m.Tx, stored); !m.Whole(msg) {
			m.Lost("topic %q: its retained message is lost", msg.Topic)
			removeRetained(m.Tx, stored.Key)
		}
	})
}
