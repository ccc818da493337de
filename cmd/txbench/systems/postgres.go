package systems

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/queueside/servertest"
)

// postgresSite is a table. A transaction is one prepared insert of ten rows: the
// least that a database can do, with no queueing at all.
type postgresSite struct {
	url    string
	queues int
}

func startPostgres() (*peer, error) {
	server, err := servertest.StartPostgres("shared_buffers=1GB", "max_wal_size=8GB", "min_wal_size=1GB", "autovacuum=off")
	if err != nil {
		return nil, err
	}
	return &peer{server.Server, func(queues []string, _ Spec) (Site, error) {
		s := &postgresSite{server.URL("postgres"), len(queues)}
		return s, s.exec("CREATE TABLE messages (id bigserial PRIMARY KEY, queue int NOT NULL, body bytea NOT NULL)")
	}}, nil
}

func (s *postgresSite) exec(sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), servertest.Patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}

func (s *postgresSite) Close() error {
	return errors.Join(s.exec("DROP TABLE messages"), s.exec("CHECKPOINT"))
}

func (s *postgresSite) Transactor(ctx context.Context, source *load.Source) (load.Client, error) {
	conn, err := pgx.Connect(ctx, s.url)
	if err != nil {
		return nil, err
	}
	var rows []string
	for i := range TransactionSize {
		rows = append(rows, fmt.Sprintf("($%d, $%d)", 2*i+1, 2*i+2))
	}
	insert := "INSERT INTO messages (queue, body) VALUES " + strings.Join(rows, ", ")
	var bodies [TransactionSize][]byte
	var values []any
	return blocking{close: func() error { return conn.Close(ctx) }, operate: func() error {
		values = values[:0]
		for i := range bodies {
			queue := source.Queue(s.queues)
			bodies[i] = source.AppendBody(bodies[i][:0])
			values = append(values, queue, bodies[i])
		}
		_, err := conn.Exec(ctx, insert, values...)
		return err
	}}, nil
}

// Consume only serves the check, so it takes what is there and no more.
func (s *postgresSite) Consume(ctx context.Context, queues []int, got func(body []byte)) error {
	conn, err := pgx.Connect(ctx, s.url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	rows, _ := conn.Query(ctx, "DELETE FROM messages WHERE queue = ANY($1) RETURNING body", queues)
	var body []byte
	_, err = pgx.ForEachRow(rows, []any{&body}, func() error {
		got(body)
		return nil
	})
	return err
}
