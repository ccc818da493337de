package postgres

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	tidyEvery = 5 * time.Second
	// The log keeps this many rows, and all those of the last keptPasses passes.
	// A gateway that is further behind has been taken for dead anyway.
	keptRows   = 1000
	keptPasses = 3
	// Records are vacuumed when the dead ones reach this size and a fifth of the living.
	vacuumBytes = 8 << 20
)

// janitor trims the log and vacuums, on a connection of its own. Autovacuum looks
// once a minute, by when a busy queue has left gigabytes behind.
type janitor struct {
	server *server
	log    *slog.Logger

	// version and used are as of this gateway's last commit. Dead counts the bytes
	// of records that it has replaced or deleted since the last vacuum.
	version, used, dead atomic.Int64
	// passed weighs the messages that have gone through the back ends' tables.
	passed atomic.Int64
	// urgent asks for a vacuum, however little is dead.
	urgent atomic.Bool

	history [keptPasses]int64
	trimmed int64
}

func (j *janitor) note(row *logRow, dead int64) {
	j.version.Store(row.version)
	j.used.Store(row.used)
	j.dead.Add(dead)
}

func (j *janitor) run(ctx context.Context) {
	for pause(ctx, tidyEvery) {
		if err := j.tidy(ctx); err != nil && ctx.Err() == nil {
			j.log.Warn("the PostgreSQL store could not be tidied, and grows until it is", "error", err)
		}
	}
}

func (j *janitor) tidy(ctx context.Context) error {
	version, dead := j.version.Load(), j.dead.Load()
	below := min(j.history[0], version-keptRows)
	j.history = [keptPasses]int64(append(j.history[1:], version))
	trims := below >= j.trimmed+keptRows
	vacuums := j.urgent.Swap(false) || dead >= max(vacuumBytes, j.used.Load()/5)
	sweeps := j.passed.Load() >= keptRows
	if !trims && !vacuums && !sweeps {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	conn, err := j.server.connect(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	// The last row stays even if the database was restored to an earlier version.
	if _, err := conn.Exec(ctx, `delete from txgate.log where version < least($1, (select max(version) from txgate.log))`, below); err != nil {
		return err
	}
	j.trimmed = below
	tables := `txgate.log`
	if vacuums {
		j.dead.Add(-dead)
		tables += `, txgate.records`
	}
	if sweeps {
		j.passed.Store(0)
		tables += `, txgate.inbox, txgate.ready, txgate.taken, txgate.outlets`
	}
	_, err = conn.Exec(ctx, `vacuum (skip_locked, truncate false) `+tables)
	return err
}
