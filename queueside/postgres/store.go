package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/overlay"
)

// Options are a store's settings. The zero value is usable.
type Options struct {
	// MaxSize is the bytes of records at which the store is full; 0 for no limit.
	MaxSize int64
	Log     *slog.Logger
}

// Store is a queueside.Store in a PostgreSQL database.
type Store struct {
	options  Options
	server   *server
	listener *listener
	janitor  *janitor

	stop       context.CancelFunc
	background sync.WaitGroup

	// Only the writer touches the rest.
	session session
	cache   cache
	group   group
	// latest is the last row of the log that the cache reflects, or nil.
	latest *logRow
	// fault ended the last group, and stays until the next has begun.
	fault error
	// diskFullAt is when the server last ran out of space.
	diskFullAt time.Time
}

// group is what has been written since Begin.
type group struct {
	writes overlay.Overlay
	// replaced has the keys that may have had a value before.
	replaced map[string]struct{}
	// statements are committed with the writes.
	statements []statement
	// nonce is that of the group's row in the log, once it has been sent.
	nonce int64
}

type statement struct {
	sql  string
	args []any
}

// diskFullFor is how long new data is refused after the server ran out of space.
const diskFullFor = 10 * time.Second

// errOvertaken ends a group whose lock was lost to a peer.
var errOvertaken = errors.New("the connection broke and another gateway wrote meanwhile; this group was not committed")

// Open connects to the database of a URL, and makes or migrates the schema txgate.
func Open(ctx context.Context, url string, options Options) (*Store, error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	server, err := newServer(url)
	if err != nil {
		return nil, err
	}
	if err := server.prepare(ctx, options.Log); err != nil {
		return nil, fmt.Errorf("cannot open the PostgreSQL store: %w", err)
	}
	s := &Store{options: options, server: server, listener: newListener(server), janitor: &janitor{server: server, log: options.Log}}
	s.session = session{server: server, name: s.listener.name, log: options.Log}
	running, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.background.Go(func() { s.listener.run(running) })
	s.background.Go(func() { s.janitor.run(running) })
	return s, nil
}

// Begin takes the lock, unless it was kept, and reads what others have logged.
func (s *Store) Begin() (changes queueside.Changes, err error) {
	s.group = group{}
	s.cache.age(time.Now())
	if !s.session.leased() {
		err = s.persist(func() error {
			news, err := s.lock()
			if err == nil {
				changes, err = s.catchUp(news)
			}
			return err
		})
	}
	s.fault = err
	changes.Now = s.session.now()
	return changes, err
}

// rejoin takes the lock again within a group. It reports whether the log shows
// that the group is committed, and fails if it has been overtaken.
func (s *Store) rejoin() (committed *logRow, err error) {
	if s.session.locked {
		return nil, nil
	}
	news, err := s.lock()
	switch {
	case err != nil:
		return nil, err
	case !news.continuous:
		return nil, fmt.Errorf("%w: its log no longer reaches back to this gateway's last group", queueside.ErrUnavailable)
	case len(news.rows) == 0:
		return nil, nil
	case news.rows[0].nonce == s.group.nonce:
		return &news.rows[0], nil
	default:
		return nil, errOvertaken
	}
}

// query runs a read within the group, under the lock.
func (s *Store) query(read func(conn *pgx.Conn) error) error {
	if s.fault != nil {
		return s.fault
	}
	return s.persist(func() error {
		if _, err := s.rejoin(); err != nil {
			return err
		}
		return s.session.exchange(read)
	})
}

// Get returns the key's value, or nil.
func (s *Store) Get(key string) ([]byte, error) {
	if value, written := s.group.writes.Get(key); written {
		return value, nil
	}
	return s.getStored(key)
}

// Scan returns the records of a range in key order.
func (s *Store) Scan(r queueside.Range) ([]queueside.Record, error) {
	if r.From >= r.To {
		return nil, nil
	}
	return s.group.writes.Scan(r, s.scanStored)
}

// Set gives the key a value.
func (s *Store) Set(key string, value []byte) {
	s.group.replace(key)
	s.group.writes.Set(key, value)
}

// Create gives a value to a key that has none.
func (s *Store) Create(key string, value []byte) { s.group.writes.Create(key, value) }

// Delete removes the key's value, if any.
func (s *Store) Delete(key string) {
	s.group.replace(key)
	s.group.writes.Delete(key)
}

func (g *group) replace(key string) {
	if g.replaced == nil {
		g.replaced = map[string]struct{}{}
	}
	g.replaced[key] = struct{}{}
}

// also has a statement committed with the group. It must never wait for a lock.
func (s *Store) also(sql string, args ...any) {
	s.group.statements = append(s.group.statements, statement{sql, args})
}

// Commit sends the group in one round trip. If the answer is lost, the log says
// whether it was committed, and if it was not it is sent again.
func (s *Store) Commit() error {
	if s.fault != nil {
		return s.fault
	}
	keep := s.listener.alone()
	if s.group.writes.Len() == 0 && len(s.group.statements) == 0 {
		if !keep || !s.session.kept {
			s.session.release()
		}
		return nil
	}
	s.group.nonce = rand.Int64() | 1
	set := s.group.writeSet()
	row := logRow{version: s.latest.version + 1, nonce: s.group.nonce, kept: keep}
	err := s.persist(func() error {
		committed, err := s.rejoin()
		if committed != nil {
			row.used = committed.used
			s.session.release()
		}
		if committed != nil || err != nil {
			return err
		}
		return s.send(set, &row)
	})
	if err != nil {
		return err
	}
	s.janitor.note(&row, s.latest.used+set.bytes-row.used)
	s.latest = &row
	for key, value := range s.group.writes.From("") {
		s.cache.put(key, value, true)
	}
	return nil
}

// send commits the group as the given row of the log, and sets the row's used.
func (s *Store) send(set *writeSet, row *logRow) error {
	var batch pgx.Batch
	batch.Queue(`begin`)
	batch.Queue(writeGroup, set.replaced, set.deleted, set.keys, set.longKeys, set.checksums, set.values,
		row.version, row.nonce, row.kept, s.latest.used+set.bytes, set.changes,
	).QueryRow(func(r pgx.Row) error { return r.Scan(&row.used, &s.session.serverTime) })
	for _, extra := range s.group.statements {
		batch.Queue(extra.sql, extra.args...)
	}
	if !row.kept {
		batch.Queue(notifyPeers, s.listener.name)
	}
	batch.Queue(`commit`)
	if !row.kept {
		batch.Queue(unlock)
	}
	if err := s.session.run(&batch); err != nil {
		return err
	}
	s.session.locked, s.session.kept = row.kept, row.kept
	return nil
}

// Changed signals that another gateway has committed, or wants the lock.
func (s *Store) Changed() <-chan struct{} { return s.listener.changed }

// Full reports that the records have reached MaxSize, or that the server has
// just run out of space.
func (s *Store) Full() bool {
	if limit := s.options.MaxSize; limit > 0 && s.latest != nil && s.latest.used >= limit {
		return true
	}
	return !s.diskFullAt.IsZero() && time.Since(s.diskFullAt) < diskFullFor
}

// Fits lets the records pass MaxSize by an eighth.
func (s *Store) Fits(bytes int64) bool {
	limit := s.options.MaxSize
	return limit == 0 || s.latest == nil || s.latest.used+bytes <= limit+limit/8
}

// GroupBytes bounds a group's memory, and the wait of its first job.
func (s *Store) GroupBytes() int { return 4 << 20 }

// Close drops an unfinished group and disconnects.
func (s *Store) Close() error {
	s.stop()
	s.session.disconnect()
	s.background.Wait()
	return nil
}
