package soap

import (
	"maps"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

const (
	// News that is not acted on is repeated, at intervals that double.
	firstReminder = 2 * time.Second
	lastReminder  = time.Minute
	// announcePage bounds the queues or listeners that one job looks at.
	announcePage = 1000
)

// announcer tells applications of waiting messages: Wakeup at a queue's address,
// and notifications at a listener's. One gateway of a store does so, each second.
// It stores nothing, so a restart only makes a reminder come early.
type announcer struct {
	d *Door
	// declared are the queues that have a wakeup; patterns says that others may.
	declared []string
	patterns bool

	// Only the writer touches these two.
	reminders map[string]*reminder
	cursor    string

	// calling says that a round of the listeners is going on; that owns searches.
	calling  atomic.Bool
	searches map[string]*search
}

type reminder struct {
	news       string
	next, seen queueside.Time
	interval   time.Duration
}

func (d *Door) serveAnnouncements() {
	a := &announcer{d: d, reminders: map[string]*reminder{}}
	for name, queue := range d.g.Config.Queues {
		if queue.Wakeup != "" && configs.IsPattern(name) {
			a.patterns = true
		} else if queue.Wakeup != "" {
			a.declared = append(a.declared, name)
		}
	}
	d.g.Manager.OnTick(a.tick)
}

func (a *announcer) tick(tx *manager.Tx) {
	maps.DeleteFunc(a.reminders, func(_ string, r *reminder) bool { return tx.Now().Sub(r.seen) > 10*lastReminder })
	listening := len(tx.Scan(queueside.Prefix(callbacks.key()).Keys().First(1))) > 0
	if !listening && !a.patterns && len(a.declared) == 0 || !tx.Lead("soap") {
		return
	}
	for _, name := range a.declared {
		a.wake(tx, tx.Stats(name))
	}
	if a.patterns {
		page := tx.Queues("", a.cursor, announcePage)
		for _, stats := range page {
			a.wake(tx, stats)
		}
		if a.cursor = ""; len(page) == announcePage {
			a.cursor = page[announcePage-1].Name
		}
	}
	if listening && a.calling.CompareAndSwap(false, true) {
		a.d.spawn(a.callListeners)
	}
}

// due reports whether to tell news now. Other news under the key starts afresh,
// after the given patience.
func (a *announcer) due(tx *manager.Tx, key, news string, patience time.Duration) bool {
	r := a.reminders[key]
	if r == nil || r.news != news {
		r = &reminder{news: news, next: tx.Now().Add(patience), interval: firstReminder}
		a.reminders[key] = r
	}
	if r.seen = tx.Now(); r.next > tx.Now() {
		return false
	}
	r.next, r.interval = tx.Now().Add(r.interval), min(2*r.interval, lastReminder)
	return true
}

func (a *announcer) wake(tx *manager.Tx, stats manager.Stats) {
	queue := stats.Name
	address := a.d.g.Manager.Rules(queue).Wakeup
	if address == "" || stats.Ready == 0 || stats.Claimed > 0 || tx.Consumers(queue) > 0 ||
		len(tx.Scan(queueside.Prefix(consuming.key(queue)).Keys().First(1))) > 0 {
		delete(a.reminders, queue)
		return
	}
	// A consumer that polls shows only in the count, so that must stand still first.
	if !a.due(tx, queue, strconv.FormatInt(stats.Consumed, 10), time.Second/2) {
		return
	}
	message := soap.NewMessage(soap.SOAP12, soap.Addressing10, soap.Endpoint{Address: configs.RedactURL(address)}, nq.Action("Wakeup"))
	message.Headers = append(message.Headers, nq.NewText("QueueName", queue))
	tx.Sift(queue, "", func(first *queueside.Message) manager.Choice {
		if soap.NoteOf(first).Volatile {
			message.Headers = append(message.Headers, nq.New("Volatile"))
		}
		return manager.Stop
	})
	a.d.send(tx, address, message)
}

// callListeners goes once through those that have an address and a backlog.
func (a *announcer) callListeners() {
	defer a.calling.Store(false)
	earlier := a.searches
	a.searches = map[string]*search{}
	for left, more := queueside.Prefix(callbacks.key()).Keys().First(announcePage), true; more; {
		var ids []string
		listing := a.d.run(a.d.stopping, func(tx *manager.Tx) Result {
			page := tx.Scan(left)
			for _, entry := range page {
				if names, _ := queueside.KeyNames(entry.Key, 3); tx.Stats(names[1]).Ready > 0 {
					ids = append(ids, names[2])
				}
				left.From = entry.Key + "\x00"
			}
			more = len(page) == announcePage
			return Result{}
		})
		if listing.Fault != nil {
			return
		}
		for _, id := range ids {
			s := earlier[id]
			if s == nil {
				s = &search{d: a.d, ctx: a.d.stopping}
			}
			a.searches[id] = s
			if a.d.run(a.d.stopping, func(tx *manager.Tx) Result { return a.call(tx, loadListener(tx, id), s) }).Fault != nil {
				return
			}
		}
	}
}

func (a *announcer) call(tx *manager.Tx, l *listener, s *search) Result {
	if !l.stored || a.d.g.CheckGet(a.d.g.Authority.Principal(l.user, ""), l.queue) != nil {
		return Result{}
	}
	found := s.step(tx, l)
	if found.between != nil {
		return Result{between: found.between}
	}
	stats, pulling, unread := tx.Stats(l.queue), false, ""
	for _, entry := range tx.Scan(queueside.Prefix(consuming.key(l.queue)).Keys().First(announcePage)) {
		names, _ := queueside.KeyNames(entry.Key, 4)
		if c := loadContext(tx, names[3]); c.listener == l.id && c.waiting(tx) > 0 {
			pulling, unread = pulling || c.session == "", c.id
		}
	}
	tell := func(name, news string) {
		if a.due(tx, l.id+name, news, 0) {
			message := soap.NewMessage(l.version, l.addressing, l.callback, nq.Action(name))
			message.Body = notification(name, l.queue, l.id)
			a.d.notify(tx, message)
		}
	}
	arrivals := strconv.FormatInt(stats.Put, 10)
	switch {
	case found.session != "":
		tell("SessionAvailable", found.first.String())
	case found.any && !pulling:
		tell("SessionAvailable", arrivals)
	}
	if unread != "" {
		tell("MessageAvailable", unread+arrivals)
	}
	return Result{}
}
