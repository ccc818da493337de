package postgres

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// lockClass is "txga", the first key of each of txgate's advisory locks.
	lockClass = "1954047841"

	takeLock = `select set_config('lock_timeout', '500ms', true), pg_advisory_lock(` + lockClass + `, 1)`
	// A wait that times out as it is granted leaves the lock held twice by the next.
	unlock = `select pg_advisory_unlock_all()`

	// evictHolder ends the session that has the lock, if the server has waited
	// three seconds for its gateway. No timeout of the server's covers a client
	// that stops in the middle of a request.
	evictHolder = `select pg_terminate_backend(pid) from pg_locks l join pg_stat_activity a using (pid)
		where l.locktype = 'advisory' and l.classid = ` + lockClass + ` and l.objid = 1 and l.objsubid = 2 and l.granted
			and a.datname = current_database() and a.usename = session_user and pid <> pg_backend_pid()
			and a.wait_event_type = 'Client' and a.state_change < clock_timestamp() - interval '3 seconds'`

	// lockPatience bounds the wait for a holder that the server itself keeps busy.
	lockPatience = 20 * time.Second

	// lease is how long a gateway that kept the lock trusts that it has it, without
	// asking. Whoever takes the lock after it waits that long.
	lease = 250 * time.Millisecond
)

// session is the writer's connection, which holds the lock.
type session struct {
	server *server
	name   string
	log    *slog.Logger

	conn *pgx.Conn
	// unlocking is the answer to a release, which nobody waited for.
	unlocking pgx.BatchResults
	// locked says that the lock is held, and kept that the log says so.
	locked, kept bool
	// serverTime came with the last answer, which was asked for and got at these times.
	serverTime          time.Time
	askedAt, answeredAt time.Time
}

func (s *session) leased() bool { return s.kept && time.Since(s.askedAt) < lease }

func (s *session) now() time.Time { return s.serverTime.Add(time.Since(s.answeredAt)) }

func (s *session) connect() error {
	conn, err := s.server.connect(context.Background())
	if err != nil {
		return err
	}
	s.conn = conn
	var version int
	var batch pgx.Batch
	// This frees the lock even if no peer has the right to end the session.
	batch.Queue(`select set_config('idle_session_timeout', '10s', false)`)
	batch.Queue(selectFormat).QueryRow(func(row pgx.Row) error { return row.Scan(&version) })
	batch.Queue(notifyPeers, s.name)
	if err := s.run(&batch); err != nil {
		return err
	}
	return checkFormat(version)
}

func (s *session) disconnect() {
	if s.conn != nil {
		_ = s.exchange(func(*pgx.Conn) error { return nil }) // It only collects an answer.
		hangUp(s.conn)
	}
	s.conn, s.locked, s.kept = nil, false, false
}

// exchange bounds a round trip by the socket's deadline, which unlike a context
// costs no allocation and can outlast the call.
func (s *session) exchange(talk func(conn *pgx.Conn) error) error {
	err := s.conn.PgConn().Conn().SetDeadline(time.Now().Add(answerPatience))
	if earlier := s.unlocking; earlier != nil {
		s.unlocking, err = nil, earlier.Close()
	}
	if err != nil {
		return err
	}
	return talk(s.conn)
}

func (s *session) run(batch *pgx.Batch) error {
	asked := time.Now()
	err := s.exchange(func(conn *pgx.Conn) error { return conn.SendBatch(context.Background(), batch).Close() })
	if err == nil {
		s.askedAt, s.answeredAt = asked, time.Now()
	}
	return err
}

// lockAndRun takes the lock if it is not held, and in the same round trip runs
// the query that read adds.
func (s *session) lockAndRun(read func(batch *pgx.Batch)) error {
	if s.conn == nil {
		if err := s.connect(); err != nil {
			return err
		}
	}
	for deadline := time.Now().Add(lockPatience); ; {
		var batch pgx.Batch
		if !s.locked {
			batch.Queue(takeLock)
		}
		read(&batch)
		err := s.run(&batch)
		if !hasState(err, codeLockTimeout) || time.Now().After(deadline) {
			s.locked = err == nil
			return err
		}
		if err := s.knock(); err != nil {
			return err
		}
	}
}

// knock asks the holder for the lock, and takes it from one that is stuck.
func (s *session) knock() error {
	var batch pgx.Batch
	batch.Queue(notifyPeers, s.name)
	batch.Queue(evictHolder).Query(func(rows pgx.Rows) error {
		if rows.Next() {
			s.log.Warn("ended a stuck PostgreSQL session that held the store's lock")
		}
		return nil
	})
	return s.run(&batch)
}

// release gives the lock up without waiting. A failure shows in the next exchange.
func (s *session) release() {
	if !s.locked {
		return
	}
	s.locked, s.kept = false, false
	err := s.exchange(func(conn *pgx.Conn) error {
		var batch pgx.Batch
		batch.Queue(unlock)
		s.unlocking = conn.SendBatch(context.Background(), &batch)
		return nil
	})
	if err != nil {
		s.disconnect()
	}
}
