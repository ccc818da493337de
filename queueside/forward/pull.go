package forward

import (
	"cmp"
	"context"
	"crypto/sha256"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

const (
	// pullWindow is the most messages that are pulled and not yet acknowledged.
	pullWindow = 64
	// remembered is how many of a queue's latest messages are known again. It is
	// many windows, since a remote that is killed forgets its last acknowledgements.
	remembered = 256 * pullWindow
	// fullPause paces attempts on a local queue that is full.
	fullPause = 100 * time.Millisecond
)

// pull brings the messages of one of a remote's queues into a local queue. They
// are acknowledged there after the sync here. Their identities are stored in
// the same commit, so that a crash between the two doubles nothing.
type pull struct {
	term
	r              *remote
	source, target string

	// Only the writer touches the rest.
	seen map[digest]int
	// pages are the stored digests, oldest first. The last is numbered lastPage.
	pages    [][]byte
	lastPage uint64
	count    int
}

type digest [16]byte

func (r *remote) leadPulls(tx *manager.Tx) {
	if r.settings.Pull == nil {
		return
	}
	for source, target := range r.settings.Pull.Queues {
		if r.pulls[source] != nil || !tx.Lead("$pull/"+r.name+"/"+source) {
			continue
		}
		p := &pull{r: r, source: source, target: target, seen: map[digest]int{}}
		tx.Each(queueside.Prefix(p.prefix()), func(record queueside.Record) {
			p.lastPage = queueside.KeyNumber(record.Key)
			p.pages = append(p.pages, record.Value)
			p.tally(record.Value, 1)
		})
		r.pulls[source] = p
		p.begin(tx, r.f, p.run)
	}
}

func (p *pull) prefix() string { return queueside.SpaceRemote.Key("pulled", p.r.name, p.source) }

func (p *pull) run() {
	p.persist(p.serve, func(err error) { p.r.health.trouble("cannot pull from "+p.source, err) })
}

func (p *pull) serve(worked func()) error {
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	puller, _ := p.r.driver.(Puller)
	source, err := puller.OpenSource(ctx, p.source, pullWindow)
	if err != nil {
		return err
	}
	defer source.Close()
	// A stop ends the wait for messages, but lets those in hand be acknowledged.
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(p.f.quit, stop)()
	for {
		batch, err := source.Next(waiting)
		if err != nil {
			return err
		}
		if err := p.storeAll(batch); err != nil {
			return err
		}
		if err := source.Acknowledge(ctx); err != nil {
			return err
		}
		worked()
	}
}

// storeAll returns when the batch is durable, waiting for room if it must.
func (p *pull) storeAll(batch []Pulled) error {
	for {
		var refusal *queueside.Refusal
		if err := p.do(func(tx *manager.Tx) { batch, refusal = p.store(tx, batch) }); err != nil {
			return err
		}
		if refusal == nil {
			return nil
		}
		p.r.health.trouble("pulled messages wait at the remote for room in "+p.target, refusal)
		if !p.sleep(fullPause) {
			return errEnded
		}
	}
}

// store puts messages on the local queue, and returns those without room.
func (p *pull) store(tx *manager.Tx, batch []Pulled) (rest []Pulled, refusal *queueside.Refusal) {
	from := cmp.Or(p.r.settings.Pull.User, "remote:"+p.r.name)
	var page []byte
	for ; len(batch) > 0; batch = batch[1:] {
		pulled, msg := &batch[0], batch[0].Message
		sum := sha256.Sum256([]byte(pulled.Identity))
		id := digest(sum[:])
		if !pulled.Fresh && p.seen[id] > 0 {
			p.r.totals.Repeats++
			continue
		}
		msg.ID, msg.From = queueside.NewID(), from
		unfit := p.unfit(&msg)
		if refusal = tx.CheckSpace(); refusal == nil && unfit == nil {
			refusal = tx.CheckRoom(from, p.target, 1, msg.Size())
		}
		if refusal != nil {
			break
		}
		if unfit != nil {
			tx.DeadLetter(p.target, &msg, unfit.Error())
		} else {
			tx.Put(p.target, &msg)
		}
		p.r.totals.Pulled++
		if pulled.Identity != "" {
			page = append(page, id[:]...)
			p.tally(id[:], 1)
		}
	}
	p.remember(tx, page)
	return batch, refusal
}

// unfit refuses a message that the local queue can never take. A field that
// would not be valid here becomes a property instead.
func (p *pull) unfit(msg *queueside.Message) *queueside.Refusal {
	demote := func(name string, field *string) {
		msg.Props, *field = append(slices.Clip(msg.Props), queueside.Property{Name: name, Value: *field}), ""
	}
	if msg.ReplyTo != "" && !queueside.ValidQueueName(msg.ReplyTo) {
		demote("reply_to", &msg.ReplyTo)
	}
	if len(msg.Session) > queueside.MaxNameBytes || strings.Contains(msg.Session, "\x00") || !utf8.ValidString(msg.Session) {
		demote("session", &msg.Session)
	}
	msg.End = msg.End && msg.Session != ""
	if limit := int64(p.f.options.Manager.Rules(p.target).MaxBytes); limit > 0 && msg.Size() > limit {
		return queueside.Refuse(queueside.TooLarge, "Queue %s takes at most %d bytes. Raise its max_bytes.", p.target, limit)
	}
	return p.f.options.CheckSize(msg)
}

// remember stores a page of digests, and forgets the oldest.
func (p *pull) remember(tx *manager.Tx, page []byte) {
	if page == nil {
		return
	}
	p.lastPage++
	p.pages = append(p.pages, page)
	tx.Create(queueside.Numbered(p.prefix(), p.lastPage), page)
	for p.count > remembered {
		tx.Delete(queueside.Numbered(p.prefix(), p.lastPage+1-uint64(len(p.pages))))
		p.tally(p.pages[0], -1)
		p.pages = p.pages[1:]
	}
}

func (p *pull) tally(page []byte, change int) {
	for chunk := range slices.Chunk(page, len(digest{})) {
		id := digest(chunk)
		if p.seen[id] += change; p.seen[id] == 0 {
			delete(p.seen, id)
		}
		p.count += change
	}
}
