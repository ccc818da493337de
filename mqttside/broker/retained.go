package broker

import (
	"strings"

	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// retainedPage is how many retained messages one job looks at for a connection.
const retainedPage = 128

func retainedKey(topic string) string { return queueside.SpaceRetained.Key(topic) }

// retainedCountKey sorts before every topic's key, since no topic is empty.
func retainedCountKey(user string) string { return queueside.SpaceRetained.Key("", user) }

// retainedRange holds the topics that a filter may match.
func retainedRange(filter string) queueside.Range {
	wildcard := strings.IndexAny(filter, "+#")
	if wildcard < 0 {
		return queueside.Prefix(retainedKey(filter))
	}
	literal := filter[:wildcard]
	if filter[wildcard] == '#' {
		literal = strings.TrimSuffix(literal, "/") // a/# matches a.
	}
	r := queueside.Prefix(queueside.SpaceRetained.Key() + literal)
	r.From = max(r.From, queueside.Prefix(retainedKey("")).To)
	return r
}

func decodeRetained(tx *manager.Tx, stored queueside.Record) *queueside.Message {
	if stored.Value == nil {
		return nil
	}
	msg, d := new(queueside.Message), queueside.NewDecoder(stored.Value)
	d.Message(msg)
	tx.Decoded(stored.Key, d)
	return msg
}

func findRetained(tx *manager.Tx, key string) *queueside.Message {
	return decodeRetained(tx, queueside.Record{Key: key, Value: tx.Get(key)})
}

// countRetained changes and returns how many retained messages a user has.
func countRetained(tx *manager.Tx, user string, change int64) int64 {
	return tx.Count(retainedCountKey(user), change)
}

// checkRetained lets a user at its limit replace and clear its own messages.
func (b *Broker) checkRetained(tx *manager.Tx, topic string, msg *queueside.Message, tally *engine.Tally) *queueside.Refusal {
	if msg.Size() == 0 {
		return nil
	}
	if old := findRetained(tx, retainedKey(topic)); old != nil && old.From == msg.From {
		return nil
	}
	limit := b.limits.UserRetained
	if countRetained(tx, msg.From, 0)+tally.Add(engine.Topic, topic) <= int64(limit) {
		return nil
	}
	return queueside.Refuse(queueside.LimitExceeded, "You have %d retained messages. Clear some, or raise limits.user_retained.", limit)
}

// retain replaces a topic's retained message. An empty one only removes it.
func retain(tx *manager.Tx, msg *queueside.Message) {
	key := retainedKey(msg.Topic)
	removeRetained(tx, key)
	if msg.Size() == 0 {
		return
	}
	tx.Retain(msg)
	kept := *msg
	kept.Committed = tx.Now() // It may have been delayed.
	e := make(queueside.Encoder, 0, kept.EncodedSize())
	e.Message(&kept)
	tx.Set(key, e)
	countRetained(tx, msg.From, 1)
	if msg.Expires != 0 {
		tx.SetTimer(msg.Expires, key)
	}
}

// removeRetained is also the handler of a retained message's expiry.
func removeRetained(tx *manager.Tx, key string) {
	old := findRetained(tx, key)
	if old == nil {
		return
	}
	tx.Delete(key)
	tx.Release(old)
	countRetained(tx, old.From, -1)
	if old.Expires != 0 {
		tx.StopTimer(old.Expires, key)
	}
}

// startReplay has a subscription's retained messages sent, from the first.
func (c *conn) startReplay(tx *manager.Tx, sub *subscription) {
	first := tx.Scan(retainedRange(sub.filter).Keys().First(1))
	if len(first) == 0 {
		return
	}
	if sub.replayFrom == "" {
		c.replays = append(c.replays, sub)
	}
	sub.replayFrom, sub.since = first[0].Key, tx.Now()
}

// replay sends a page of retained messages if the client has taken the last one.
func (c *conn) replay(tx *manager.Tx) {
	if len(c.replays) == 0 || c.behind || !c.hasRoom(tx) {
		return
	}
	for budget := retainedPage; budget > 0 && len(c.replays) > 0; {
		sub := c.replays[0]
		r := retainedRange(sub.filter).First(budget)
		r.From = sub.replayFrom
		page := tx.Scan(r)
		for _, stored := range page {
			c.sendRetained(tx, sub, decodeRetained(tx, stored))
		}
		if len(page) == budget {
			sub.replayFrom = page[budget-1].Key + "\x00"
		} else {
			sub.replayFrom, c.replays = "", c.replays[1:]
		}
		if budget -= max(1, len(page)); c.session.persistent() {
			sub.save(tx, false)
		}
	}
	if len(c.replays) > 0 && !c.behind {
		c.touch(tx)
		c.held.wantsRoom = true
	}
}

func (c *conn) sendRetained(tx *manager.Tx, sub *subscription, msg *queueside.Message) {
	s := c.session
	current := msg.Committed <= sub.since && (msg.Expires == 0 || msg.Expires > tx.Now())
	if !current || !queueside.TopicMatches(sub.filter, msg.Topic) || !s.principal.May(access.Subscribe, msg.Topic) {
		return
	}
	d := delivery{qos: min(sub.qos, msg.QoS), retain: true}
	if sub.id != 0 {
		d.ids = []int{sub.id}
	}
	c.b.deliver(tx, s, msg, &d)
}
