package postgres

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	notifyPeers = `select pg_notify('txgate', $1)`

	// peerMemory is how long after its last sign a peer is taken to be there.
	// Each writes its lease every second.
	peerMemory = 5 * time.Second
	// checkSilence is how long the listener waits before it checks its connection.
	checkSilence = 5 * time.Second
	redialPause  = 250 * time.Millisecond
)

// listener hears other gateways. Nothing is lost while it is deaf, since each
// gateway reads the log every second anyway.
type listener struct {
	server *server
	// name tells this gateway's notifications from the others'.
	name    string
	changed chan struct{}

	listening atomic.Bool
	started   time.Time
	// peerUntil counts from started.
	peerUntil atomic.Int64
}

func newListener(server *server) *listener {
	return &listener{server: server, name: rand.Text(), changed: make(chan struct{}, 1), started: time.Now()}
}

func (l *listener) sawPeer() { l.peerUntil.Store(int64(time.Since(l.started) + peerMemory)) }

// alone reports that no peer is known, and that a new one would be heard.
func (l *listener) alone() bool {
	return l.listening.Load() && time.Since(l.started) > time.Duration(l.peerUntil.Load())
}

func (l *listener) run(ctx context.Context) {
	for l.listen(ctx); pause(ctx, redialPause); {
		l.listen(ctx)
	}
}

// listen serves one connection. Its errors are left for the writer to meet and report.
func (l *listener) listen(ctx context.Context) {
	conn, err := l.server.connect(ctx)
	if err != nil {
		return
	}
	defer hangUp(conn)
	defer l.listening.Store(false)
	for {
		// Listening again is harmless, and shows that the server still answers.
		asking, cancel := context.WithTimeout(ctx, answerPatience)
		_, err := conn.Exec(asking, `listen txgate`)
		if cancel(); err != nil {
			return
		}
		l.listening.Store(true)
		waiting, cancel := context.WithTimeout(ctx, checkSilence)
		for err == nil {
			var heard *pgconn.Notification
			if heard, err = conn.WaitForNotification(waiting); heard != nil && heard.Payload != l.name {
				l.sawPeer()
				select {
				case l.changed <- struct{}{}:
				default:
				}
			}
		}
		cancel()
	}
}
