package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	connectPatience = 5 * time.Second
	// answerPatience bounds one round trip.
	answerPatience = 10 * time.Second
)

// sessionSettings override those of the role, the database and the URL.
var sessionSettings = map[string]string{
	"client_encoding": "UTF8",
	// A statement must see what was committed while it waited for the lock.
	"default_transaction_isolation": "read committed",
	"statement_timeout":             "0",
	"lock_timeout":                  "0",
	// Every query has an index, and the statistics of a queue are always stale.
	"plan_cache_mode":   "force_generic_plan",
	"enable_seqscan":    "off",
	"enable_bitmapscan": "off",
	"jit":               "off",
	// The server frees the lock of a gateway whose machine has vanished.
	"tcp_keepalives_idle":     "5",
	"tcp_keepalives_interval": "1",
	"tcp_keepalives_count":    "5",
}

// server makes connections to the database.
type server struct {
	config *pgx.ConnConfig
	// encoding is the database's own.
	encoding string
}

func newServer(url string) (*server, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// The error quotes the URL, which may hold a password, before its reason.
		text := err.Error()
		return nil, fmt.Errorf("the store's URL is not valid:%s", strings.TrimPrefix(text[strings.LastIndex(text, "`")+1:], ":"))
	}
	maps.Copy(config.RuntimeParams, sessionSettings)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "txgate")
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectPatience)
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement
	// Of several hosts, the primary.
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	return &server{config: config}, nil
}

// connect opens a connection whose commits are synced.
func (s *server) connect(ctx context.Context) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, s.config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	// remote_apply is the one stronger setting.
	_, err = conn.Exec(ctx, `select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') <> 'remote_apply'`)
	if err != nil {
		hangUp(conn)
		return nil, err
	}
	return conn, nil
}

func hangUp(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // The socket is closed whatever the server says.
}

// prepare checks the server, and makes or migrates the schema.
func (s *server) prepare(ctx context.Context, log *slog.Logger) error {
	conn, err := s.connect(ctx)
	if err != nil {
		return fmt.Errorf("%w; check the setting store, and that the server runs", err)
	}
	defer hangUp(conn)
	var syncs bool
	var version int
	err = conn.QueryRow(ctx, `select current_setting('fsync')::boolean, current_setting('server_version_num')::integer,
		current_setting('server_encoding')`).Scan(&syncs, &version, &s.encoding)
	switch {
	case err != nil:
		return err
	case version < 15_00_00:
		return errors.New("the server is older than PostgreSQL 15; upgrade it")
	case !syncs:
		log.Warn("PostgreSQL runs with fsync off, so a power cut there can lose acknowledged messages; turn it on")
	}
	return migrate(ctx, conn)
}

// pause waits, and reports false if the context ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
