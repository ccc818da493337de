package cluster_test

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

// backEnd is an application's connection to the database.
type backEnd struct {
	t    *testing.T
	conn *pgx.Conn
}

func connect(t *testing.T, url string) *backEnd {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { conn.Close(context.Background()) })
	return &backEnd{t, conn}
}

func (b *backEnd) exec(sql string, args ...any) {
	b.t.Helper()
	_, err := b.conn.Exec(b.t.Context(), sql, args...)
	must(b.t, err)
}

func (b *backEnd) texts(sql string, args ...any) ([]string, error) {
	rows, _ := b.conn.Query(b.t.Context(), sql, args...)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

func (b *backEnd) want(sql string, want ...string) {
	b.t.Helper()
	got, err := b.texts(sql)
	if err != nil || !slices.Equal(got, want) {
		b.t.Fatalf("%s\n got: %.300q, %v\nwant: %.300q", sql, got, err, want)
	}
}

// wantGet gets with the arguments of txgate.get, and requires the bodies.
func (b *backEnd) wantGet(arguments string, want ...string) {
	b.t.Helper()
	b.want(`select convert_from(body, 'UTF8') from txgate.get(`+arguments+`)`, want...)
}

func (b *backEnd) wantError(sql, want string) {
	b.t.Helper()
	if _, err := b.conn.Exec(b.t.Context(), sql); err == nil || !strings.Contains(err.Error(), want) {
		b.t.Errorf("%s\n got: %v\nwant: %s", sql, err, want)
	}
}

// shop is a database with a role that has been granted nothing.
type shop struct {
	t            *testing.T
	operator     *backEnd
	role         string
	store, login string
}

func newShop(t *testing.T) *shop {
	s := &shop{t: t, store: servertest.Database(t)}
	s.operator = connect(t, s.store)
	s.role = "shop_" + s.operator.conn.Config().Database
	s.operator.exec(`create role ` + s.role + ` login; grant create on schema public to ` + s.role)
	address, err := url.Parse(s.store)
	must(t, err)
	address.User = url.User(s.role)
	s.login = address.String()
	return s
}

func (s *shop) config(queues, rights string) string {
	return "store: " + s.store + gatewaytest.Anyone + "queues: " + queues + "\nsql: {" + s.role + ": " + rights + "}\n"
}

func (s *shop) gateway(queues, rights string) *gatewaytest.Gateway {
	return gatewaytest.Start(s.t, s.config(queues, rights))
}

func (s *shop) backEnd() *backEnd { return connect(s.t, s.login) }

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(filepath.Join(gatewaytest.Root(t), path))
	must(t, err)
	return string(content)
}
