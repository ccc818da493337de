package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside/manager"
)

const (
	// maxSQLBody bounds a body in either direction, since SQL handles it whole.
	maxSQLBody = 16 << 20
	// exchangeRows and exchangeBytes bound what one group moves.
	exchangeRows  = 1024
	exchangeBytes = 4 << 20

	// Gateways poll, since a NOTIFY from each back end's transaction would make
	// all of their commits take turns. The pause doubles while there is no work.
	shortestPoll = time.Millisecond
	longestPoll  = 25 * time.Millisecond
	choresEvery  = time.Second
)

const (
	findWork = `select (select min(number) from txgate.inbox) is not null or (select min(queue) from txgate.taken) is not null
		or exists (select from txgate.windows where hungry)`

	// withdrawReady gives up the messages that have expired, and those of queues
	// that SQL no longer reads.
	withdrawReady = `with gone as (delete from txgate.ready where ctid = any (array(
			select ctid from txgate.ready r
			where expires <= clock_timestamp() or not exists (select from txgate.outlets o where o.queue = r.queue)
			for update of r skip locked)) returning queue, number)
		insert into txgate.taken select queue, number, false from gone`
)

// BackEnds is the gateway's side of the SQL functions txgate.put and txgate.get.
type BackEnds struct {
	store   *Store
	manager *manager.Manager
	config  *configs.Config
	outlets map[string]*outlet
	// limited are the queues with a max_depth or max_bytes that SQL may put to.
	limited []string

	stop    context.CancelFunc
	stopped chan struct{}
}

// NewBackEnds serves the config's sql section, on a manager of the store that has
// not been started. Without that section, it withdraws what an earlier one granted.
func NewBackEnds(store *Store, m *manager.Manager, config *configs.Config) (*BackEnds, error) {
	if encoding := store.server.encoding; len(config.SQL) > 0 && encoding != "UTF8" {
		return nil, fmt.Errorf("the SQL functions need a UTF8 database, and this one is %s; create it with ENCODING 'UTF8'", encoding)
	}
	b := &BackEnds{store: store, manager: m, config: config, outlets: map[string]*outlet{}, stopped: make(chan struct{})}
	var puts []string
	for _, role := range config.SQL {
		puts = append(puts, role.Put...)
		for _, queue := range role.Get {
			b.outlets[queue] = &outlet{store: store, queue: queue}
		}
	}
	for name, q := range config.Queues {
		mayPut := slices.ContainsFunc(puts, func(pattern string) bool { return configs.MatchName(pattern, name) })
		if mayPut && !configs.IsPattern(name) && (q.MaxDepth > 0 || q.MaxBytes > 0) {
			b.limited = append(b.limited, name)
		}
	}
	m.OnStart(func(tx *manager.Tx) {
		for queue, o := range b.outlets {
			o.groupState = groupState{}
			tx.Watch(queue, o)
		}
	})
	return b, nil
}

// Start tells the functions what the config allows, and starts to serve them.
func (b *BackEnds) Start(ctx context.Context) error {
	if err := b.manager.Do(ctx, b.publishConfig); err != nil {
		return err
	}
	if err := b.manager.Do(ctx, b.exchange); err != nil {
		return err
	}
	running, stop := context.WithCancel(context.Background())
	b.stop = stop
	go func() {
		defer close(b.stopped)
		for again := true; again; again = pause(running, redialPause) {
			if err := b.serve(running); running.Err() == nil {
				b.store.options.Log.Debug("the SQL functions wait for the store", "error", err)
			}
		}
	}()
	return nil
}

// Stop ends the polling. What back ends commit later waits for a gateway.
func (b *BackEnds) Stop() {
	b.stop()
	<-b.stopped
}

var toLike = strings.NewReplacer("*", "%", "_", `\_`)

func (b *BackEnds) publishConfig(*manager.Tx) {
	also := b.store.also
	also(`delete from txgate.rights`)
	also(`delete from txgate.queues`)
	also(`delete from txgate.outlets where queue <> all ($1)`, slices.AppendSeq([]string{}, maps.Keys(b.outlets)))
	if len(b.config.SQL) == 0 {
		return
	}
	for name, role := range b.config.SQL {
		for verb, patterns := range map[string][]string{"put": role.Put, "get": role.Get} {
			for _, pattern := range patterns {
				also(`insert into txgate.rights values ($1, $2, $3)`, name, verb, toLike.Replace(pattern))
			}
		}
	}
	addQueue := func(pattern string, remote bool) {
		also(`insert into txgate.queues values ($1, $2, $3)`, toLike.Replace(pattern), remote, min(int64(b.config.Limits.Message), maxSQLBody))
	}
	for pattern := range b.config.Queues {
		addQueue(pattern, false)
	}
	for _, remote := range b.config.Remotes {
		for _, pattern := range remote.Queues {
			addQueue(pattern, true)
		}
	}
	for queue := range b.outlets {
		also(`insert into txgate.outlets values ($1, $2) on conflict (queue) do update set prefetch = excluded.prefetch`,
			queue, b.manager.Rules(queue).Prefetch)
	}
}

// serve polls on one connection until something fails.
func (b *BackEnds) serve(ctx context.Context) error {
	conn, err := b.store.server.connect(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	inUse, longest := len(b.config.SQL) > 0, longestPoll
	if !inUse {
		longest = choresEvery
	}
	var choresAt time.Time
	for wait := shortestPoll; pause(ctx, wait); wait = min(2*wait, longest) {
		chores := time.Since(choresAt) >= choresEvery
		if chores {
			choresAt = time.Now()
		}
		found, err := poll(ctx, conn, chores)
		// An exchange also renews the refusals, which devices' traffic may have changed.
		if err == nil && (found || chores && inUse) {
			err = b.manager.Do(ctx, b.exchange)
		}
		if err != nil {
			return err
		}
		if found {
			wait = shortestPoll / 2
		}
	}
	return nil
}

func poll(ctx context.Context, conn *pgx.Conn, chores bool) (found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	var batch pgx.Batch
	if chores {
		batch.Queue(withdrawReady)
	}
	batch.Queue(findWork).QueryRow(func(row pgx.Row) error { return row.Scan(&found) })
	err = conn.SendBatch(ctx, &batch).Close()
	return found, err
}

// work is what back ends have committed, read in one round trip.
type work struct {
	arrivals []arrival
	receipts []receipt
	windows  []window
	refusals []refusal
}

// exchange takes in what back ends have put and got. The rows are deleted in the
// group's own commit, so each counts once. A group runs it at most once.
func (b *BackEnds) exchange(tx *manager.Tx) {
	var w work
	err := b.store.query(func(conn *pgx.Conn) error {
		var batch pgx.Batch
		collect(&batch, &w.arrivals, selectArrivals, exchangeRows, exchangeBytes)
		collect(&batch, &w.receipts, selectReceipts, exchangeRows)
		collect(&batch, &w.windows, selectWindows)
		collect(&batch, &w.refusals, selectRefusals)
		return conn.SendBatch(context.Background(), &batch).Close()
	})
	if err != nil {
		return // The store fails the group.
	}
	b.settle(tx, w.receipts)
	b.admit(tx, w.arrivals)
	b.renewRefusals(tx, w.refusals, w.arrivals)
	for _, window := range w.windows {
		if o := b.outlets[window.Queue]; o != nil {
			o.open(tx, window)
		}
	}
}

func collect[Row any](batch *pgx.Batch, into *[]Row, sql string, args ...any) {
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Row])
		return err
	})
}
