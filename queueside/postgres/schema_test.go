package postgres

import (
	"errors"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/servertest"
)

func TestGatewaysThatStartTogetherMakeOneSchema(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	var opening sync.WaitGroup
	for range 4 {
		opening.Go(func() {
			if s, err := Open(t.Context(), d.url, Options{}); err != nil {
				t.Error(err)
			} else {
				s.Close()
			}
		})
	}
	opening.Wait()
	if got := d.number(`select sum(version) from txgate.format`); got != format {
		t.Errorf("the format is %d", got)
	}
}

func TestAnEarlierFormatIsMigratedWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	first, err := migrations.ReadFile("schema/1.sql")
	must(t, err)
	d.exec(`create schema txgate; create table txgate.format as select 1 as version; ` + string(first))
	d.exec(`insert into txgate.records values ('k', null, $1, 'kept')`, checksum([]byte("k"), []byte("kept")))

	d.exec(`create table txgate.taken ()`)
	if _, err := Open(t.Context(), d.url, Options{}); err == nil || !strings.Contains(err.Error(), "making format 2") {
		t.Fatalf("with a table in the way: %v", err)
	}
	d.exec(`drop table txgate.taken`)

	s := open(t, d.url)
	begin(t, s)
	if value, err := s.Get("k"); string(value) != "kept" {
		t.Errorf("got %q, %v", value, err)
	}
	if d.number(selectFormat) != format || d.number(`select count(*) from txgate.inbox`) != 0 {
		t.Error("it was not migrated")
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	running, proxy := d.behindProxy()
	write(t, running, "k", "v")
	d.exec(`update txgate.format set version = version + 1`)
	if _, err := Open(t.Context(), d.url, Options{}); !errors.Is(err, errNewerFormat) || !strings.Contains(err.Error(), "upgrade this gateway") {
		t.Errorf("opening: %v", err)
	}
	proxy.Cut()
	_, _ = running.Begin()
	running.Set("k", nil)
	if err := running.Commit(); !errors.Is(err, errNewerFormat) || errors.Is(err, queueside.ErrUnavailable) {
		t.Errorf("reconnecting: %v", err)
	}
}

func TestARoleNeedsOnlyItsSchema(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	role := "owner_" + d.conn.Config().Database
	d.exec(`create role ` + role + ` login`)
	asRole := d.with(func(address *url.URL) { address.User = url.User(role) })
	if _, err := Open(t.Context(), asRole, Options{}); err == nil || !strings.Contains(err.Error(), "let the gateway's role own") {
		t.Fatalf("with no right: %v", err)
	}
	d.exec(`create schema txgate authorization ` + role + `; alter role ` + role + ` set synchronous_commit = off`)
	s := open(t, asRole)
	write(t, s, "k", "v")
	var setting string
	must(t, s.session.conn.QueryRow(t.Context(), `show synchronous_commit`).Scan(&setting))
	if setting != "on" {
		t.Errorf("synchronous_commit is %s", setting)
	}
}

func TestErrorsNeverShowThePassword(t *testing.T) {
	t.Parallel()
	addr := servertest.FreeAddr()
	for _, url := range []string{"postgres://u:hunter2@" + addr + "/db", "postgres://u:hunter2@" + addr + "x/db", "postgres://u@" + addr + "/db?password=hunter2&sslmode=x"} {
		if _, err := Open(t.Context(), url, Options{}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestOfSeveralHostsTheOneThatRunsIsFound(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	write(t, open(t, d.with(func(address *url.URL) { address.Host = servertest.FreeAddr() + "," + address.Host })), "k", "v")
	if d.number(`select count(*) from txgate.records`) != 1 {
		t.Error("it is not stored")
	}
}
