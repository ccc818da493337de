package systems

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"strconv"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/mqtt"
)

// Spelling is how a transaction is sent to txgate.
type Spelling int

// The spellings. Pipelined is ten quiet puts and a commit with their count.
const (
	TextBatch Spelling = iota
	JSONBatch
	Pipelined
)

// Device is a connection that sends commands and reads their replies.
type Device struct {
	*mqtt.Conn
	commands string
}

// Device connects under a new random name, and subscribes to its replies.
func (g *Gateway) Device(ctx context.Context, login mqtt.Options) (*Device, error) {
	conn, err := mqtt.Dial(ctx, login)
	if err != nil {
		return nil, err
	}
	name := rand.Text()[:16]
	return &Device{conn, "/proxy/commands/" + name}, conn.Subscribe("/proxy/responses/" + name)
}

// Command queues a command.
func (d *Device) Command(command []byte) { d.Publish(d.commands, 1, command) }

// Reply waits for the next reply, which must have want in its first line and must
// not be a repeat. It lasts until the next call that reads.
func (d *Device) Reply(want string) (line, body []byte, err error) {
	reply, err := d.Message()
	if err != nil {
		return nil, nil, err
	}
	line, body, _ = bytes.Cut(reply.Payload, []byte("\n"))
	ok := bytes.HasPrefix(line, []byte("ok ")) || bytes.Contains(line, []byte(`"status":"ok"`))
	if !ok || !bytes.Contains(line, []byte(want)) || bytes.Contains(line, []byte("duplicate")) {
		return nil, nil, fmt.Errorf("txgate answered %.300q, not ok with %q", reply.Payload, want)
	}
	return line, body, nil
}

// transactor commits transactions of TransactionSize puts.
type transactor struct {
	*Device
	gateway       *Gateway
	source        *load.Source
	serial        uint64
	name, command []byte
}

// Transactor implements Site.
func (g *Gateway) Transactor(ctx context.Context, source *load.Source) (load.Client, error) {
	device, err := g.Device(ctx, g.Login(source.ID))
	return &transactor{Device: device, gateway: g, source: source}, err
}

func (t *transactor) Send() error {
	t.serial++
	if t.gateway.options.RandomNames {
		t.name = strconv.AppendUint(t.name[:0], mathrand.Uint64(), 36)
	} else {
		t.name = strconv.AppendUint(t.name[:0], t.serial, 10)
	}
	switch t.gateway.options.Spelling {
	case TextBatch:
		t.sendBatch("batch id=", "", "\nput queue=", " body=", "", "")
	case JSONBatch:
		t.sendBatch(`{"op":"batch","id":"`, `","ops":[`, `{"op":"put","queue":"`, `","body":"`, `"},`, "]}")
	case Pipelined:
		t.sendPipelined()
	}
	return nil
}

// sendBatch sends a batch, given the text around its id, queues and bodies.
func (t *transactor) sendBatch(beforeID, afterID, beforeQueue, beforeBody, afterBody, end string) {
	c := append(append(append(t.command[:0], beforeID...), t.name...), afterID...)
	for range TransactionSize {
		c = append(t.appendMessage(c, beforeQueue, beforeBody), afterBody...)
	}
	t.command = append(bytes.TrimSuffix(c, []byte(",")), end...)
	t.Command(t.command)
}

func (t *transactor) sendPipelined() {
	for id := range int64(TransactionSize) {
		c := append(append(t.command[:0], "put quiet tx="...), t.name...)
		if id == 0 {
			c = append(c, " begin"...)
		}
		c = strconv.AppendInt(append(c, " id="...), id+1, 10)
		t.command = t.appendMessage(c, " queue=", " body=")
		t.Command(t.command)
	}
	c := append(append(t.command[:0], "commit tx="...), t.name...)
	t.Command(strconv.AppendInt(append(c, " count="...), TransactionSize, 10))
}

func (t *transactor) appendMessage(dst []byte, beforeQueue, beforeBody string) []byte {
	queues := t.gateway.Queues
	dst = append(append(dst, beforeQueue...), queues[t.source.Queue(len(queues))]...)
	return t.source.AppendBody(append(dst, beforeBody...))
}

func (t *transactor) Await() error {
	_, _, err := t.Reply("committed")
	return err
}

// mover sends each get along with the commit before it, as the peers prefetch.
type mover struct {
	*Device
	from, to string
	tx       int
	command  []byte
}

// Mover implements MoverSite.
func (g *Gateway) Mover(ctx context.Context, from, to int) (load.Client, error) {
	device, err := g.Device(ctx, g.Login(0))
	if err != nil {
		return nil, err
	}
	m := &mover{Device: device, from: g.Queues[from], to: g.Queues[to]}
	m.get()
	return m, nil
}

func (m *mover) get() {
	m.tx++
	m.send("get tx=%d begin id=1 wait=10s queue=%s", m.tx, m.from)
}

func (m *mover) send(format string, values ...any) {
	m.command = fmt.Appendf(m.command[:0], format, values...)
	m.Command(m.command)
}

func (m *mover) Send() error {
	_, body, err := m.Reply("message_id=")
	if err != nil {
		return err
	}
	m.send("put quiet tx=%d id=2 queue=%s\n%s", m.tx, m.to, body)
	m.send("commit tx=%d count=2", m.tx)
	m.get()
	return nil
}

func (m *mover) Await() error {
	_, _, err := m.Reply("committed")
	return err
}

// Close returns the message that was got ahead.
func (m *mover) Close() error {
	if _, _, err := m.Reply("message_id="); err != nil {
		return err
	}
	m.send("backout tx=%d", m.tx)
	if _, _, err := m.Reply("backed_out"); err != nil {
		return err
	}
	return m.Device.Close()
}
