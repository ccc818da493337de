package gateway

import (
	"cmp"
	"log/slog"
	"net"
	"sync"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

const (
	// maxDatagram is the most that UDP over IPv4 carries.
	maxDatagram = 65507
	// waitingDatagrams bounds those that the network has not yet taken.
	waitingDatagrams = 16384
)

// datagrams sends a group's UDP datagram once, after the commit.
type datagrams struct {
	log     *slog.Logger
	start   sync.Once
	waiting chan datagram
	sent    sync.WaitGroup
}

type datagram struct {
	address string
	body    []byte
}

func (d *datagrams) Check(_ *manager.Tx, _ string, msg *queueside.Message, _ *engine.Tally) *queueside.Refusal {
	if msg.Size() > maxDatagram {
		return queueside.Refuse(queueside.TooLarge, "The group sends UDP, which carries at most %d bytes. Send less.", maxDatagram)
	}
	return nil
}

func (d *datagrams) Deliver(tx *manager.Tx, address string, msg *queueside.Message) {
	d.start.Do(func() {
		d.waiting = make(chan datagram, waitingDatagrams)
		d.sent.Go(d.send)
	})
	next := datagram{address: address, body: tx.ReadBody(msg, 0, maxDatagram)}
	tx.After(func(err error) {
		if err != nil {
			return
		}
		select {
		case d.waiting <- next:
		default:
			d.log.Warn("a group's datagram was dropped because the network is too slow", "address", address)
		}
	})
}

// send uses an unconnected socket, on which one datagram's failure does not
// come back as the next one's.
func (d *datagrams) send() {
	socket, listenErr := net.ListenUDP("udp", nil)
	for next := range d.waiting {
		to, err := net.ResolveUDPAddr("udp", next.address)
		if err = cmp.Or(listenErr, err); err == nil {
			_, err = socket.WriteToUDP(next.body, to)
		}
		if err != nil {
			d.log.Warn("a group's datagram could not be sent", "address", next.address, "error", err)
		}
	}
	if listenErr == nil {
		_ = socket.Close() // It has nothing buffered.
	}
}

func (d *datagrams) close() {
	if d.waiting != nil {
		close(d.waiting)
		d.sent.Wait()
	}
}
