package engine

import (
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn"
)

// Mend is the engine's part of manager.Mend. It backs out every transaction that
// has lost a record, so that none can commit in part.
func (e *Engine) Mend(m *manager.Mending) {
	m.EachName(queueside.SpaceOutcome.Key(), 2, func(names []string) { mendOutcomes(m, Client{names[0], names[1]}) })

	open := map[queueside.ID]bool{}
	m.EachName(queueside.SpaceTransaction.Key(), 2, func(names []string) {
		c := e.client(m.Tx, Client{names[0], names[1]})
		if !c.stored {
			c.stored = true
			c.save(m.Tx, m.Now().Add(recentFor))
		}
		for _, record := range m.Scan(queueside.Prefix(queueside.SpaceTransaction.Key(names...))) {
			t := decodeTransaction(m.Tx, record)
			t.client = c
			if c.add(t); t.whole(m) {
				open[t.id] = true
				m.KeepTimer(t.timerAt, record.Key)
				continue
			}
			m.Lost("transaction %q of client %q (user %q) is backed out", t.name.Text, c.Name, c.User)
			if e.discard(m.Tx, t); !t.name.Lone {
				e.remember(m.Tx, &subject{client: c, name: t.name}, &txn.Outcome{State: queueside.BackedOut})
			}
		}
	})

	// The messages that a transaction got go back when it is gone.
	m.EachName(queueside.SpaceClaim.Key(), 1, func(names []string) {
		if id, ours := queueside.ParseID(names[0]); ours && !open[id] {
			m.Abandon(names[0])
		}
	})
	steps := queueside.SpaceStep.Key()
	m.Each(queueside.Prefix(steps).Keys(), func(record queueside.Record) {
		if !open[queueside.ID([]byte(record.Key[len(steps):]))] {
			m.Delete(record.Key)
		}
	})
}

// whole reports whether its steps are all there, with their bodies and claims.
func (t *transaction) whole(m *manager.Mending) bool {
	whole, read := true, 0
	holes := map[queueside.ID]bool{}
	m.Each(queueside.Prefix(t.stepPrefix()), func(record queueside.Record) {
		if whole = whole && queueside.KeyNumber(record.Key) == uint64(read); !whole {
			return
		}
		read++
		s := decodeStep(m.Tx, record)
		if t.replay(s); s.Kind == txn.PartKept && !m.HasChunk(s.blob, s.Part) {
			holes[s.blob] = true
		}
		for _, op := range s.ops {
			whole = whole && m.Whole(op.Message)
		}
	})
	t.loaded = true
	for _, unfinished := range t.messages {
		whole = whole && !holes[unfinished.blob]
	}
	for _, number := range t.claims {
		whole = whole && m.FindClaim(t.owner(), uint64(number)) != nil
	}
	return whole && read == t.savedSteps
}

// mendOutcomes numbers a client's outcomes without gaps. They cannot be found
// without the client's own record, and then they are dropped.
func mendOutcomes(m *manager.Mending, c Client) {
	prefix := queueside.SpaceOutcome.Key(c.User, c.Name)
	known := m.Get(queueside.SpaceClient.Key(c.User, c.Name)) != nil
	records := m.Scan(queueside.Prefix(prefix))
	first, gaps := queueside.KeyNumber(records[0].Key[:len(prefix)+8]), false
	for i, record := range records {
		key := queueside.Numbered(prefix, first+uint64(i)) + record.Key[len(prefix)+8:]
		if gaps = gaps || key != record.Key; gaps || !known {
			m.Delete(record.Key)
		}
		if gaps && known {
			m.Set(key, record.Value)
		}
	}
	if gaps || !known {
		m.Lost("client %q (user %q): outcomes are forgotten, so a repeat may count again", c.Name, c.User)
	}
}
