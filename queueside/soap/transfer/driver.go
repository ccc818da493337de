package transfer

import (
	"context"
	"errors"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

// An attempt of small messages is about one parcel, and so one round trip.
const (
	batchMessages = 2048
	batchBytes    = largestParcel * 3 / 4
)

// driver sends to another txgate.
type driver struct {
	*endpoint
	settings  *configs.Remote
	assurance soap.Assurance
	copies    *copies
	// run tells this process from earlier ones.
	run queueside.ID
}

// Driver returns the forwarder's driver for a remote, before the manager starts.
func (s *Station) Driver(name string, settings *configs.Remote) forward.Driver {
	d := &driver{
		endpoint: s.newEndpoint(name, settings.URL, settings.TLS), settings: settings, run: queueside.NewID(),
		copies: &copies{remote: name, timeout: settings.AckTimeout, signal: make(chan struct{}, 1)},
	}
	switch settings.Assurance {
	case configs.AssureForward:
		d.assurance = soap.AssureForward
	case configs.AssureDelivery:
		d.assurance = soap.AssureDelivery
	}
	s.manager.OnTick(func(tx *manager.Tx) { d.copies.count(tx) })
	s.addCollector(d.endpoint, d.copies)
	return d
}

func (d *driver) Traits() forward.Traits {
	return forward.Traits{BatchMessages: batchMessages, BatchBytes: batchBytes, Delays: true}
}

func (d *driver) Fits(_ queueside.Destination, msg *queueside.Message) *queueside.Refusal {
	if limit := int64(d.settings.MaxMessage); limit > 0 && msg.Size() > limit {
		return forward.Oversize(d.name, limit)
	}
	return nil
}

// assuranceOf lets a message ask for other than the remote's.
func (d *driver) assuranceOf(msg *queueside.Message) soap.Assurance {
	// Nobody could collect for a user whose password is gone.
	if own := soap.NoteOf(msg).Assurance; own != soap.AssureTransfer && !d.settings.AsUser {
		return own
	}
	return d.assurance
}

// laneState is what a lane remembers of its stream.
type laneState struct {
	run, stream queueside.ID
	// serial is that of the attempt that is out, or of the next.
	serial uint64
	// sequence is the reliable sequence of a direct link.
	sequence string
	// reached is how much of the attempt a forwarder has taken.
	reached Position
}

func decodeLaneState(value []byte) (s laneState) {
	d := queueside.NewDecoder(value)
	copy(s.run[:], d.Raw(uint64(len(s.run))))
	copy(s.stream[:], d.Raw(uint64(len(s.stream))))
	s.serial, s.sequence, s.reached = d.Uint(), d.Text(), Position{d.Int(), d.Int()}
	return s
}

func (s *laneState) encode() []byte {
	e := append(append(queueside.Encoder{}, s.run[:]...), s.stream[:]...)
	e.Uint(s.serial)
	e.Text(s.sequence)
	e.Int(s.reached.Message)
	e.Int(s.reached.Offset)
	return e
}

// link is what the direct link and the one through forwarders share.
type link struct {
	*peer
	driver *driver
	lane   *forward.Lane
	state  laneState
}

func (d *driver) Connect(ctx context.Context, lane *forward.Lane) (forward.Link, error) {
	p, err := d.open(lane.Login)
	if err != nil {
		return nil, err
	}
	l := &link{peer: p, driver: d, lane: lane, state: decodeLaneState(lane.State)}
	// Each run starts a stream. A store that was restored or copied would otherwise
	// use numbers again, and its new messages be taken for repeats.
	stale := ""
	if l.state.run != d.run && !lane.InDoubt {
		stale, l.state = l.state.sequence, laneState{run: d.run, stream: queueside.NewID(), serial: 1}
	}
	var opened forward.Link
	if d.settings.To == "" {
		opened, err = openDirect(ctx, l, stale)
	} else {
		opened, err = openIndirect(ctx, l)
	}
	if err == nil {
		err = l.save()
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return opened, nil
}

func (l *link) save() error {
	l.lane.State = l.state.encode()
	return l.lane.Save()
}

// finish ends an attempt whose outcomes are set. The new state is saved with them.
func (l *link) finish(j *job, transferred bool) error {
	j.OnSettle = func(tx *manager.Tx) { l.driver.copies.keep(tx, j, transferred) }
	l.state.serial++
	l.state.reached = Position{}
	if l.lane.State = l.state.encode(); l.state.run != l.driver.run {
		return forward.ErrReconnect
	}
	return nil
}

// transfer makes the headers of a parcel's TransferMessage, and its payload.
func (l *link) transfer(to string, parcel *Parcel) (*soap.Envelope, *Payload) {
	message := newMessage(to, TransferAction)
	message.MessageID = MessageID(parcel.Attempt, parcel.Start)
	message.Headers = append(message.Headers,
		message.Mandatory(nq.New("Parcel")),
		soap.Anonymous(message.Addressing).Write(nq.New("ErrorService"), message.Addressing))
	return message, &Payload{Body: parcel.Encode(), Type: ParcelType}
}

func (d *driver) OpenProbe(_ context.Context, login queueside.Login) (forward.Probe, error) {
	return d.open(login)
}

// Check asks whether a transfer would be taken now.
func (p *peer) Check(ctx context.Context, to queueside.Destination, size int64) (*queueside.Refusal, error) {
	request := newMessage(p.address, CheckAction)
	request.Body = nq.New("CheckTransfer")
	// A topic is wrapped, since XML text is trimmed.
	if to.Queue != "" {
		nq.AddText(request.Body, "QueueName", to.Queue)
	} else {
		soap.Wrap(nq.Add(request.Body, "Topic"), []byte(to.Topic), "text/plain")
	}
	nq.AddText(request.Body, "Size", soap.FormatNumber(uint64(size)))
	_, err := p.ask(ctx, request, 0)
	if fault, ok := errors.AsType[*soap.Fault](err); ok && refusalIn(fault) != nil {
		return refusalIn(fault), nil
	}
	return nil, err
}
