package engine

import (
	"cmp"
	"strings"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// cachedUsers bounds the usage records kept from one group to the next.
const cachedUsers = 64

// amounts is what one user takes up, and so could deny to the others.
type amounts struct{ clients, transactions, staged int64 }

type usage struct {
	amounts
	stored amounts
}

// usageOf returns a user's usage, to read or to change.
func (e *Engine) usageOf(tx *manager.Tx, user string) *amounts {
	u := e.usage[user]
	if u == nil {
		d := queueside.NewDecoder(tx.Get(queueside.SpaceUsage.Key(user)))
		stored := amounts{clients: d.Int(), transactions: d.Int(), staged: d.Int()}
		u = &usage{amounts: stored, stored: stored}
		e.usage[strings.Clone(user)] = u
	}
	e.saveLater(tx)
	return &u.amounts
}

func (e *Engine) saveUsage(tx *manager.Tx) {
	for user, u := range e.usage {
		switch u.amounts {
		case u.stored:
			continue
		case amounts{}:
			tx.Delete(queueside.SpaceUsage.Key(user))
		default:
			var value queueside.Encoder
			value.Int(u.clients)
			value.Int(u.transactions)
			value.Int(u.staged)
			tx.Set(queueside.SpaceUsage.Key(user), value)
		}
		u.stored = u.amounts
	}
	if len(e.usage) > cachedUsers {
		e.usage = map[string]*usage{}
	}
}

// checkOpen refuses one more transaction. Lone messages are counted apart, so
// that abandoned uploads cannot keep a client from its transactions.
func (e *Engine) checkOpen(tx *manager.Tx, s *subject) *queueside.Refusal {
	if limit := e.limits.OpenTransactions; len(s.client.open) >= limit {
		alike := 0
		for name := range s.client.open {
			if name.Lone == s.name.Lone {
				alike++
			}
		}
		if alike >= limit {
			return queueside.Refuse(queueside.LimitExceeded, "The client has %d unfinished. Finish one, or raise limits.open_transactions.", limit)
		}
	}
	if limit := e.limits.UserTransactions; e.usageOf(tx, s.client.User).transactions >= int64(limit) {
		return queueside.Refuse(queueside.LimitExceeded, "Your clients have %d unfinished. Finish some, or raise limits.user_transactions.", limit)
	}
	return e.checkEnrol(tx, s.client)
}

// checkStage refuses bytes that the store, or the user's share, has no room for.
func (e *Engine) checkStage(tx *manager.Tx, user string, bytes int64) *queueside.Refusal {
	if limit := int64(e.limits.UserStaged); e.usageOf(tx, user).staged+bytes > limit {
		return queueside.Refuse(queueside.LimitExceeded, "You have %d bytes uncommitted. Commit some, or raise limits.user_staged.", limit)
	}
	return cmp.Or(tx.CheckSpace(), tx.CheckFits(bytes))
}

// checkCount refuses an operation beyond those that a transaction may have.
func (e *Engine) checkCount(count int) *queueside.Refusal {
	if limit := e.limits.Operations; count > limit {
		return queueside.Refuse(queueside.LimitExceeded, "A transaction has at most %d operations. Split it, or raise limits.operations.", limit)
	}
	return nil
}

// commitSize is about what committing the operations writes, besides long bodies.
func commitSize(ops []Operation) (size int64) {
	for _, op := range ops {
		size += int64(len(op.Targets)) * manager.CopySize(op.Message)
	}
	return size
}

// checkCommitSize bounds the memory of a commit, which multicasts would multiply.
func (e *Engine) checkCommitSize(size int64) *queueside.Refusal {
	if limit := int64(e.limits.Commit); size > limit {
		return queueside.Refuse(queueside.LimitExceeded, "A commit copies at most %d bytes. Split it, or raise limits.commit.", limit)
	}
	return nil
}

// checkEvents refuses a step of a transaction that has had too many, counting
// those that failed or found nothing.
func (e *Engine) checkEvents(t *transaction) *queueside.Refusal {
	if limit := 2 * (e.limits.Operations + e.limits.Parts); t.rules.Events() >= limit {
		return queueside.Refuse(queueside.LimitExceeded, "The transaction has had %d commands. Finish it, and go on in another.", limit)
	}
	return nil
}
