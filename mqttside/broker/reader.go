package broker

import (
	"bufio"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/txgate/txgate/queueside/manager"
)

const (
	readBufferBytes = 4 << 10

	// acksPerJob bounds the acknowledgements that go to the writer together.
	acksPerJob = 256
	// lazyAcks is how many PUBACKs that change nothing in the store may wait for
	// the next packet, rather than wake the writer. It takes a wide window.
	lazyAcks   = 16
	lazyWindow = 16 * lazyAcks
)

var errDeaf = errors.New("the connection is closing")

// reader is the state of a connection's own goroutine.
type reader struct {
	c      *conn
	stream net.Conn
	input  *bufio.Reader
	// silence is how long the client may send nothing, or zero.
	silence time.Duration
	// proven is the size of the largest packet that has really come.
	proven int

	aliases map[uint16]string
	// address is that of the latest command; the next one's is usually the same.
	address replyAddress
	// acks have not been submitted yet. urgent says that they cannot wait.
	acks   []ack
	urgent bool
	// latest and streak are for isAlone.
	latest, streak uint64
	// farewell is what a DISCONNECT asked for.
	farewell farewell
}

func newReader(c *conn, stream net.Conn) *reader {
	r := &reader{c: c, stream: stream}
	r.input = bufio.NewReaderSize(r, readBufferBytes)
	return r
}

// Read fills the input buffer. It may block, so it first submits what is due.
func (r *reader) Read(into []byte) (int, error) {
	if r.urgent {
		r.submitAcks()
	}
	if r.silence > 0 {
		if err := r.stream.SetReadDeadline(time.Now().Add(r.silence)); err != nil {
			return 0, err
		}
	}
	return r.stream.Read(into)
}

// run handles packets until the connection fails, or a DISCONNECT makes it nil.
func (r *reader) run() error {
	var pk packets.Packet
	for {
		err := r.readPacket(&pk, int(r.c.b.limits.Packet))
		if r.c.deaf.Load() {
			return errDeaf
		}
		if err == nil {
			err = r.handle(&pk)
		}
		if err != nil || pk.FixedHeader.Type == packets.Disconnect {
			return err
		}
	}
}

func (r *reader) handle(pk *packets.Packet) error {
	switch kind := pk.FixedHeader.Type; kind {
	case packets.Publish:
		return r.publish(pk)
	case packets.Puback, packets.Pubrec, packets.Pubrel, packets.Pubcomp:
		r.acknowledge(ack{kind: kind, id: pk.PacketID, failed: failed(pk.ReasonCode)})
	case packets.Subscribe:
		return r.subscribe(pk)
	case packets.Unsubscribe:
		return r.unsubscribe(pk)
	case packets.Pingreq:
		r.c.b.counters.sent.Add(1)
		r.c.out.pong()
	case packets.Disconnect:
		r.farewell = farewell{
			dropsWill:  pk.ReasonCode == packets.CodeDisconnect.Code,
			setsExpiry: pk.Properties.SessionExpiryIntervalFlag, expiry: pk.Properties.SessionExpiryInterval,
		}
	default:
		return packets.ErrProtocolViolation
	}
	return nil
}

func (r *reader) acknowledge(a ack) {
	c := r.c
	r.acks = append(r.acks, a)
	narrow := c.receiveMaximum > 0 && c.receiveMaximum < lazyWindow
	r.urgent = r.urgent || narrow || a.kind != packets.Puback || len(r.acks) > lazyAcks || c.claims.Load() > 0
	if len(r.acks) >= acksPerJob {
		r.submitAcks()
	}
}

func (r *reader) submitAcks() {
	switch m := r.c.b.gateway.Manager; {
	case len(r.acks) == 0:
	case r.c.claims.Load() > 0 && !slices.ContainsFunc(r.acks, func(a ack) bool { return a.kind != packets.Puback }):
		// A PUBACK depends on no packet before it.
		m.SubmitFirst(r.takeAcks())
	default:
		m.Submit(r.takeAcks())
	}
}

func (r *reader) takeAcks() *ackJob {
	job := &ackJob{}
	job.acks = append(job.few[:0], r.acks...)
	r.acks, r.urgent = r.acks[:0], false
	job.admit(r.c, 0, 0)
	return job
}

// submit hands a packet's job to the writer, after all that came before it. It
// waits while the connection's window is full.
func (r *reader) submit(job packetJob, packetBytes, replyBytes int) {
	job.admit(r.c, packetBytes, replyBytes)
	switch m := r.c.b.gateway.Manager; {
	case !r.isAlone(packetBytes):
		r.submitAcks()
		m.Submit(job)
	case len(r.acks) > 0:
		m.RunHere(r.takeAcks(), job)
	default:
		m.RunHere(job)
	}
}

// isAlone counts a packet, and reports whether it ends a streak that all came
// from this client, one at a time. Only then may the reader wait for the disk:
// it has nothing else to read, and few readers' stacks grow to the writer's size.
func (r *reader) isAlone(packetBytes int) bool {
	const streak = 8
	number := r.c.b.submitted.Add(1)
	// A large packet bypasses the buffer, which then says nothing of what follows.
	if r.streak++; number != r.latest+1 || r.input.Buffered() > 0 || packetBytes >= readBufferBytes {
		r.streak = 0
	}
	r.latest = number
	return r.streak >= streak
}

type packetJob interface {
	manager.Job
	admit(c *conn, packetBytes, replyBytes int)
}

// ticket is a job's place in its connection's window. Jobs embed it.
type ticket struct {
	c                       *conn
	packetBytes, replyBytes int
}

func (t *ticket) admit(c *conn, packetBytes, replyBytes int) {
	*t = ticket{c: c, packetBytes: packetBytes, replyBytes: replyBytes}
	c.out.admit(t)
}

// Done closes the connection if the job failed, so that the client sends again.
func (t *ticket) Done(err error) {
	if t.c.out.retire(t); err != nil {
		t.c.abort()
	}
}

// farewell is the content of a DISCONNECT.
type farewell struct {
	dropsWill, setsExpiry bool
	expiry                uint32
}

// finish has the session ended, after the jobs that are outstanding.
func (r *reader) finish(err error) {
	job := &endJob{farewell: r.farewell, reason: r.c.reportViolation(err)}
	r.submitAcks()
	job.c = r.c
	r.c.b.gateway.Manager.Submit(job)
}

type endJob struct {
	c *conn
	farewell
	reason packets.Code
}

func (j *endJob) Run(tx *manager.Tx) {
	s := j.c.session
	if s == nil {
		return
	}
	if j.setsExpiry && j.expiry > 0 && !s.persistent() {
		j.c.end(tx, packets.ErrProtocolViolationZeroNonZeroExpiry) // [MQTT-3.14.2-2]
		return
	}
	if j.setsExpiry {
		s.expiry = j.expiry
	}
	if j.dropsWill {
		s.will = nil
	}
	j.c.end(tx, j.reason)
}

func (j *endJob) Done(err error) {
	if err != nil {
		j.c.abort()
	}
}
