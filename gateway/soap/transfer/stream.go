package transfer

import (
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap/transfer"
)

// streamLife is how long a silent sender's last outcome is remembered.
const streamLife = 400 * 24 * time.Hour

// stream is how far a sender's lane has got.
type stream struct {
	transfer.Record
	serial  uint64
	attempt queueside.ID
	// Outcome.To is the first message of the transaction in progress. Through
	// forwarders, each parcel's acknowledgement takes away what it reports.
	transfer.Outcome
	progress
}

// progress is what is known of a transaction that has not ended.
type progress struct {
	// staged says that the engine has it open, with part parts of its latest message.
	staged bool
	part   uint32
	// wanted is the room that its staged messages need.
	wanted demands
	// expires is when the first of them does, or zero.
	expires queueside.Time
	// prompt are its messages whose delivery is acknowledged at the commit.
	prompt []int64
	// refusal is set while the rest of it is skipped.
	refusal *queueside.Refusal
}

func loadStream(tx *manager.Tx, key string) *stream {
	record, d := transfer.LoadRecord(tx, key)
	s := &stream{Record: record, serial: d.Uint()}
	copy(s.attempt[:], d.Raw(uint64(len(s.attempt))))
	span := func() transfer.Span { return transfer.Span{From: d.Int(), To: d.Int()} }
	refusal := func() queueside.Refusal { return queueside.Refusal{Code: queueside.Code(d.Text()), Reason: d.Text()} }
	s.Span, s.Next, s.Stopped = span(), transfer.Position{Message: d.Int(), Offset: d.Int()}, d.Bool()
	for range d.Count() {
		s.Refused = append(s.Refused, transfer.Refused{Span: span(), Refusal: refusal()})
	}
	s.staged, s.part, s.expires, s.wanted = d.Bool(), uint32(d.Uint()), queueside.Time(d.Int()), demands{}
	for range d.Count() {
		queue := d.Text()
		s.wanted[queue] = demand{d.Int(), d.Int()}
	}
	for range d.Count() {
		s.prompt = append(s.prompt, d.Int())
	}
	if d.Bool() {
		s.refusal = new(refusal())
	}
	record.Decoded(tx, d)
	return s
}

func (s *stream) save(tx *manager.Tx) {
	e := make(queueside.Encoder, 0, 64)
	numbers := func(all ...int64) {
		for _, n := range all {
			e.Int(n)
		}
	}
	refusal := func(r *queueside.Refusal) {
		e.Text(string(r.Code))
		e.Text(r.Reason)
	}
	e.Uint(s.serial)
	e = append(e, s.attempt[:]...)
	numbers(s.From, s.To, s.Next.Message, s.Next.Offset)
	e.Bool(s.Stopped)
	e.Uint(uint64(len(s.Refused)))
	for _, r := range s.Refused {
		numbers(r.From, r.To)
		refusal(&r.Refusal)
	}
	e.Bool(s.staged)
	e.Uint(uint64(s.part))
	e.Int(int64(s.expires))
	e.Uint(uint64(len(s.wanted)))
	for queue, wanted := range s.wanted {
		e.Text(queue)
		numbers(wanted.messages, wanted.bytes)
	}
	e.Uint(uint64(len(s.prompt)))
	numbers(s.prompt...)
	if e.Bool(s.refusal != nil); s.refusal != nil {
		refusal(s.refusal)
	}
	// Whole days, so that a busy stream seldom moves its timer.
	const day = 24 * 60 * 60 * 1000
	s.Save(tx, e, tx.Now().Add(streamLife)/day*day)
}
