package call

import (
	"cmp"
	"strings"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// instance is a row of the table. Its name is that of its queue of answers.
type instance struct {
	name, user string
	// owner is the gateway that has its connections.
	owner   string
	usedAt  queueside.Time
	idle    time.Duration
	timerAt queueside.Time
	// closed says that it only waits for its last calls to leave.
	closed bool
	// ports gives, by service, the local UDP port, or tcpConnection.
	ports map[string]int
}

// tcpConnection stands for a connection that a restart cannot bring back.
const tcpConnection = 0

var instancePrefix = queueside.SpaceCall.Key("instance")

func instanceOf(key string) (name string, ok bool) {
	return strings.CutPrefix(key, instancePrefix)
}

func (in *instance) exists() bool { return in.owner != "" }

// idleAt allows for the touches that were not written.
func (in *instance) idleAt() queueside.Time { return in.usedAt.Add(in.idle).Add(in.idle / 16) }

func load(tx *manager.Tx, name string) *instance {
	in, key := &instance{name: name, ports: map[string]int{}}, instancePrefix+name
	if value := tx.Get(key); value != nil {
		d := queueside.NewDecoder(value)
		in.user, in.owner, in.closed = d.Text(), d.Text(), d.Bool()
		in.usedAt, in.idle, in.timerAt = queueside.Time(d.Int()), time.Duration(d.Int()), queueside.Time(d.Int())
		for range d.Count() {
			service := d.Text()
			in.ports[service] = int(d.Uint())
		}
		tx.Decoded(key, d)
	}
	return in
}

// save leaves a timer that is early where it is; it moves when it fires.
func (in *instance) save(tx *manager.Tx) { in.saveWaking(tx, cmp.Or(in.timerAt, in.idleAt())) }

func (in *instance) saveWaking(tx *manager.Tx, at queueside.Time) {
	key := instancePrefix + in.name
	tx.MoveTimer(&in.timerAt, at, key)
	var e queueside.Encoder
	e.Text(in.user)
	e.Text(in.owner)
	e.Bool(in.closed)
	e.Int(int64(in.usedAt))
	e.Int(int64(in.idle))
	e.Int(int64(in.timerAt))
	e.Uint(uint64(len(in.ports)))
	for service, port := range in.ports {
		e.Text(service)
		e.Uint(uint64(port))
	}
	tx.Set(key, e)
}

func (in *instance) remove(tx *manager.Tx) {
	key := instancePrefix + in.name
	tx.MoveTimer(&in.timerAt, 0, key)
	tx.Delete(key)
}

// put keeps an answer or a notice, unless the device wants no more.
func (in *instance) put(tx *manager.Tx, msg *queueside.Message) {
	if in.exists() && !in.closed {
		tx.Put(in.name, msg)
	}
}

// everyone is no user's name.
const everyone = ""

// count changes and returns the number of a user's instances.
func count(tx *manager.Tx, user string, change int64) int64 {
	return tx.Count(queueside.SpaceCall.Key("count", user), change)
}

// The values of the property `notice`, which no answer has.
const (
	noticeClosed = "closed"
	noticeFailed = "failed"
)

// answer makes a message from a service.
func answer(service string, body []byte) *queueside.Message {
	return &queueside.Message{From: "service:" + service, Priority: queueside.DefaultPriority, Body: body}
}

func notice(service, kind, corr, sentence string) *queueside.Message {
	msg := answer(service, []byte(sentence))
	msg.Corr, msg.Props = corr, []queueside.Property{{Name: "notice", Value: kind}}
	return msg
}
