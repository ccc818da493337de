package transfer

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/beevik/etree"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

// One Collect takes no more acknowledgements once it has so many, or so many bytes.
const (
	mailPerCollect = 1000
	mailBytes      = 256 << 10
)

func mailboxKey(of Hop) string { return mail.Key(of.User, of.Mailbox) }

// post leaves an acknowledgement for the sender of a hop, who needs no port.
func (s *Station) post(tx *manager.Tx, to Hop, ack *Acknowledgement, until queueside.Time) {
	appendRecord(tx, mailboxKey(to), soap.WriteXML(ack.Element()), until)
	s.watchers.wake(mailboxKey(to))
}

func (s *Station) changed(_ *manager.Tx, key string) {
	if strings.HasPrefix(key, mail.Key()) {
		s.watchers.wake(key[:len(key)-8])
	}
}

// Collect deletes a mailbox's acknowledgements up to the number that was taken,
// and returns the CollectResponse with the next ones, waiting a while for some.
func (s *Station) Collect(ctx context.Context, of Hop, taken uint64, wait time.Duration) (*etree.Element, error) {
	prefix := mailboxKey(of)
	arrived, leave := s.watchers.join(prefix)
	defer leave()
	for over := time.After(wait); ; {
		var found []queueside.Record
		if err := s.manager.Do(ctx, func(tx *manager.Tx) { found = takeMail(tx, prefix, taken) }); err != nil {
			return nil, err
		}
		if len(found) > 0 {
			return mailResponse(found)
		}
		select {
		case <-arrived:
		case <-over:
			return mailResponse(nil)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func takeMail(tx *manager.Tx, prefix string, taken uint64) (found []queueside.Record) {
	old := queueside.Range{From: prefix, To: queueside.Numbered(prefix, taken+1)}
	tx.Each(old, func(stored queueside.Record) {
		record, _ := openRecord(stored)
		record.Remove(tx)
	})
	// Small pages, since one acknowledgement may list thousands of refusals.
	const page = 50
	next := queueside.Range{From: old.To, To: queueside.Prefix(prefix).To, Limit: page}
	for size := 0; len(found) < mailPerCollect; {
		records := tx.Scan(next)
		for _, record := range records {
			if found, size = append(found, record), size+len(record.Value); size >= mailBytes {
				return found
			}
			next.From = record.Key + "\x00"
		}
		if len(records) < page {
			break
		}
	}
	return found
}

func mailResponse(found []queueside.Record) (*etree.Element, error) {
	response := nq.New("CollectResponse")
	for _, stored := range found {
		_, value := openRecord(stored)
		ack, err := soap.ReadXML(value.Rest(), "")
		if err != nil {
			return nil, err
		}
		response.AddChild(ack)
		response.CreateAttr("Through", soap.FormatNumber(queueside.KeyNumber(stored.Key)))
	}
	return response, nil
}

// watchers are the Collects that wait, by mailbox.
type watchers struct {
	mu  sync.Mutex
	all map[string]map[chan struct{}]struct{}
}

func (w *watchers) join(mailbox string) (arrived <-chan struct{}, leave func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.all == nil {
		w.all = map[string]map[chan struct{}]struct{}{}
	}
	if w.all[mailbox] == nil {
		w.all[mailbox] = map[chan struct{}]struct{}{}
	}
	signal := make(chan struct{}, 1)
	w.all[mailbox][signal] = struct{}{}
	return signal, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.all[mailbox], signal); len(w.all[mailbox]) == 0 {
			delete(w.all, mailbox)
		}
	}
}

// wake may come before the sync, since a watcher looks only through a later job.
func (w *watchers) wake(mailbox string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for signal := range w.all[mailbox] {
		nudge(signal)
	}
}

func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
