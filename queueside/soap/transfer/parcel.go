package transfer

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/soap"
)

// ParcelType is the content type of a payload that is a parcel.
const ParcelType = "application/vnd.txgate.parcel"

const (
	parcelFormat = 1
	// The bounds of a parcel have room for an attempt's last transaction, and for
	// one message's fields.
	maxParcelBytes = 2 * largestParcel
	maxPieces      = 2 * batchMessages
	maxHeadBytes   = 128 << 10
	// maxNumber keeps sums of sizes and positions from overflowing.
	maxNumber = 1 << 48
	// maxSpan does the same for durations.
	maxSpan = 100 * 365 * 24 * time.Hour
)

// Position is a place in an attempt: a message, from zero, and a byte of its body.
type Position struct{ Message, Offset int64 }

// Before reports whether the position comes first.
func (p Position) Before(other Position) bool {
	return p.Message < other.Message || p.Message == other.Message && p.Offset < other.Offset
}

// Parcel is a stretch of an attempt.
type Parcel struct {
	// Stream names a series of attempts, and Serial counts them.
	Stream  queueside.ID
	Serial  uint64
	Attempt queueside.ID
	Start   Position
	// Sent is the sender's time, from which the heads' durations count.
	Sent time.Time
	// Awaited says that the sender keeps some of the attempt until it hears the outcome.
	Awaited bool
	Pieces  []Piece
}

// Piece is all or part of a message.
type Piece struct {
	// Head is set in the piece that begins a message.
	Head *Head
	Data []byte
	// Ends says that the message ends here, and More that its transaction does not.
	Ends, More bool
}

// After returns the position that follows the piece.
func (p *Piece) After(start Position) Position {
	if p.Ends {
		return Position{Message: start.Message + 1}
	}
	return Position{start.Message, start.Offset + int64(len(p.Data))}
}

// Head is all of a message but its body.
type Head struct {
	To   queueside.Destination
	Size int64
	// Fields has only what a sender may set. Its Delay is what is left of it.
	Fields queueside.Message
	// Life is the time until it expires, which may be past, if it is Mortal.
	Life   time.Duration
	Mortal bool
	Note   soap.Note
}

// Encode returns the payload.
func (p *Parcel) Encode() []byte {
	size := 128
	for i := range p.Pieces {
		size += 128 + len(p.Pieces[i].Data)
	}
	e := make(queueside.Encoder, 0, size)
	e.Uint(parcelFormat)
	e = append(append(e, p.Stream[:]...), p.Attempt[:]...)
	e.Uint(p.Serial)
	e.Uint(uint64(p.Start.Message))
	e.Uint(uint64(p.Start.Offset))
	e.Int(p.Sent.UnixMilli())
	e.Bool(p.Awaited)
	var head queueside.Encoder
	for _, piece := range p.Pieces {
		if head = head[:0]; piece.Head != nil {
			piece.Head.encode(&head)
		}
		e.Bytes(head)
		e.Bytes(piece.Data)
		e.Bool(piece.Ends)
		e.Bool(piece.More)
	}
	return e
}

// The fields are spelt out, so that the protocol does not follow the stored
// format, and a sender can set nothing else.
func (h *Head) encode(e *queueside.Encoder) {
	m := &h.Fields
	*e = append(*e, m.ID[:]...)
	for _, text := range h.texts() {
		e.Text(*text)
	}
	for _, flag := range h.flags() {
		e.Bool(*flag)
	}
	for _, span := range h.spans() {
		e.Int(int64(*span))
	}
	for _, n := range [...]uint64{uint64(h.Size), uint64(m.Priority), uint64(m.QoS), h.Note.Number, uint64(h.Note.Assurance), uint64(len(m.Props))} {
		e.Uint(n)
	}
	for _, p := range m.Props {
		e.Text(p.Name)
		e.Text(p.Value)
	}
}

func (h *Head) texts() [8]*string {
	m := &h.Fields
	return [...]*string{&h.To.Queue, &h.To.Topic, &m.From, &m.Type, &m.Corr, &m.ReplyTo, &m.Session, &m.ResponseTopic}
}

func (h *Head) flags() [6]*bool {
	return [...]*bool{&h.Fields.End, &h.Fields.Retain, &h.Fields.UTF8, &h.Mortal, &h.Note.Ordered, &h.Note.Volatile}
}

func (h *Head) spans() [3]*time.Duration {
	return [...]*time.Duration{&h.Fields.Delay, &h.Fields.TTL, &h.Life}
}

func decodeHead(data []byte) (*Head, error) {
	h, d := new(Head), queueside.NewDecoder(data)
	m := &h.Fields
	copy(m.ID[:], d.Raw(uint64(len(m.ID))))
	for _, text := range h.texts() {
		*text = d.Text()
	}
	for _, flag := range h.flags() {
		*flag = d.Bool()
	}
	for _, span := range h.spans() {
		*span = min(max(time.Duration(d.Int()), -maxSpan), maxSpan)
	}
	m.Delay, m.TTL = max(m.Delay, 0), max(m.TTL, 0)
	size, priority, qos, number, assurance := d.Uint(), d.Uint(), d.Uint(), d.Uint(), d.Uint()
	if size > maxNumber || priority > queueside.MaxPriority || qos > 2 || number > soap.MaxNumber || assurance > uint64(soap.AssureDelivery) {
		return nil, errors.New("a number of a message is out of range")
	}
	h.Size, m.Priority, m.QoS, h.Note.Number, h.Note.Assurance = int64(size), uint8(priority), uint8(qos), number, soap.Assurance(assurance)
	for range d.Count() {
		if m.Props = append(m.Props, queueside.Property{Name: d.Text(), Value: d.Text()}); d.Err() != nil {
			break
		}
	}
	return h, d.Err()
}

// DecodeParcel reads a payload, whose bytes the pieces then share.
func DecodeParcel(data []byte) (*Parcel, error) {
	d := queueside.NewDecoder(data)
	if format := d.Uint(); format != parcelFormat {
		return nil, fmt.Errorf("its format is %d, and this gateway reads %d", format, parcelFormat)
	}
	if len(data) > maxParcelBytes {
		return nil, fmt.Errorf("it has more than %d bytes", maxParcelBytes)
	}
	p := new(Parcel)
	copy(p.Stream[:], d.Raw(uint64(len(p.Stream))))
	copy(p.Attempt[:], d.Raw(uint64(len(p.Attempt))))
	p.Serial = d.Uint()
	message, offset := d.Uint(), d.Uint()
	if message > maxNumber || offset > maxNumber {
		return nil, errors.New("its start is out of range")
	}
	p.Start, p.Sent, p.Awaited = Position{int64(message), int64(offset)}, time.UnixMilli(min(max(d.Int(), 0), maxNumber)), d.Bool()
	for at := p.Start; d.More(); {
		head := d.Bytes()
		piece := Piece{Data: d.Bytes(), Ends: d.Bool(), More: d.Bool()}
		var err error
		switch {
		case d.Err() != nil:
			err = d.Err()
		case len(p.Pieces) == maxPieces, len(head) > maxHeadBytes:
			err = errors.New("it has too many pieces, or too many fields in one")
		case (len(head) > 0) != (at.Offset == 0), !piece.Ends && (len(piece.Data) == 0 || d.More()):
			err = errors.New("its pieces do not fit together")
		case len(head) > 0:
			piece.Head, err = decodeHead(head)
		}
		if err != nil {
			return nil, err
		}
		p.Pieces, at = append(p.Pieces, piece), piece.After(at)
	}
	return p, d.Err()
}

const messageIDPrefix = "urn:txgate:transfer:"

// MessageID names the parcel that starts at a position, and so the message there.
func MessageID(attempt queueside.ID, at Position) string {
	return messageIDPrefix + attempt.String() + ":" + strconv.FormatInt(at.Message, 10) + ":" + strconv.FormatInt(at.Offset, 10)
}

func splitMessageID(id string) (attempt queueside.ID, message int64, ok bool) {
	name, rest, _ := strings.Cut(strings.TrimPrefix(id, messageIDPrefix), ":")
	number, _, _ := strings.Cut(rest, ":")
	attempt, ok = queueside.ParseID(name)
	index, err := strconv.ParseUint(number, 10, 48)
	return attempt, int64(index), ok && err == nil
}
