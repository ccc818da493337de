package soap

import (
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// Mend is the door's part of manager.Mend. It drops the kept replies whose bodies
// have holes.
func Mend(m *manager.Mending) {
	m.Each(queueside.Prefix(replies.key()).Keys(), func(stored queueside.Record) {
		if msg, _ := loadReply(m.Tx, stored.Key); !m.Whole(&msg) {
			m.Lost("user %q: a SOAP reply cannot be repeated", msg.From)
			dropReply(m.Tx, stored.Key)
		}
	})
}
