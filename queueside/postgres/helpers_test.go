package postgres

import (
	"context"
	"net/url"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/txgate/txgate/queueside/servertest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, url string) *Store {
	t.Helper()
	s, err := Open(t.Context(), url, Options{})
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func begin(t *testing.T, s *Store) {
	t.Helper()
	_, err := s.Begin()
	must(t, err)
}

func write(t *testing.T, s *Store, key, value string) {
	t.Helper()
	begin(t, s)
	s.Set(key, []byte(value))
	must(t, s.Commit())
}

// database is an operator's connection.
type database struct {
	t    *testing.T
	url  string
	conn *pgx.Conn
}

func connect(t *testing.T, url string) *database {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { conn.Close(context.Background()) })
	return &database{t, url, conn}
}

func newDatabase(t *testing.T) *database { return connect(t, servertest.Database(t)) }

func (d *database) exec(sql string, args ...any) {
	d.t.Helper()
	_, err := d.conn.Exec(d.t.Context(), sql, args...)
	must(d.t, err)
}

func (d *database) number(sql string, args ...any) (n int64) {
	d.t.Helper()
	must(d.t, d.conn.QueryRow(d.t.Context(), sql, args...).Scan(&n))
	return n
}

// with returns the database's URL after a change.
func (d *database) with(change func(*url.URL)) string {
	address, err := url.Parse(d.url)
	must(d.t, err)
	change(address)
	return address.String()
}

// behindProxy opens a store whose connections can be cut.
func (d *database) behindProxy() (s *Store, proxy *servertest.Proxy) {
	url := d.with(func(address *url.URL) {
		proxy = servertest.NewProxy(d.t, address.Host)
		address.Host = proxy.Addr
	})
	return open(d.t, url), proxy
}
