package servertest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Postgres is a PostgreSQL server whose superuser, txgate, needs no password.
// Kill is its immediate shutdown: every backend exits at once, and the next
// start recovers from the log.
type Postgres struct {
	*Server
	databases atomic.Int64
}

// StartPostgres starts a new cluster, with settings such as "shared_buffers=1GB".
func StartPostgres(settings ...string) (*Postgres, error) {
	program, err := Find("postgres")
	if err != nil {
		return nil, err
	}
	dir, err := serverDir("postgres", nil)
	if err != nil {
		return nil, err
	}
	owner, err := giveAwayIfRoot(dir)
	if err != nil {
		return nil, err
	}
	initdb := exec.Command(filepath.Join(filepath.Dir(program), "initdb"),
		"--pgdata=data", "--username=txgate", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
	initdb.Dir = dir
	tieToParent(initdb, syscall.SIGKILL, owner)
	if out, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, out)
	}

	addr := FreeAddr()
	args := []string{program, "-D", "data", "-h", "127.0.0.1", "-p", Port(addr), "-k", "", "-N", "300"}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	p := &Postgres{Server: &Server{
		Args: args, Dir: dir, Addr: addr, ReadyLine: "ready to accept connections",
		stopSignal: syscall.SIGINT, killSignal: syscall.SIGQUIT, owner: owner,
	}}
	return p, p.launch()
}

// giveAwayIfRoot hands dir to nobody, because PostgreSQL refuses to run as root.
func giveAwayIfRoot(dir string) (*account, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	return &account{uid, gid}, os.Chown(dir, uid, gid)
}

// NewPostgres starts a server for one test, which may stop it. A test that only
// needs a database gets one sooner from Database.
func NewPostgres(t testing.TB, settings ...string) *Postgres {
	t.Helper()
	return forTest(t, "postgres", func() (*Postgres, error) { return StartPostgres(settings...) })
}

// URL is the connection string of a database.
func (p *Postgres) URL(database string) string {
	return "postgres://txgate@" + p.Addr + "/" + database + "?sslmode=disable"
}

// CreateDatabase makes an empty database and returns its URL.
func (p *Postgres) CreateDatabase() (string, error) {
	name := "test" + strconv.FormatInt(p.databases.Add(1), 10)
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, p.URL("postgres"))
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close(ctx) }()
	_, err = conn.Exec(ctx, "CREATE DATABASE "+name)
	return p.URL(name), err
}

// Database is CreateDatabase for a test.
func (p *Postgres) Database(t testing.TB) string {
	t.Helper()
	url, err := p.CreateDatabase()
	if err != nil {
		t.Fatal(err)
	}
	return url
}

var sharedPostgres = sync.OnceValues(func() (*Postgres, error) { return StartPostgres("fsync=off") })

// Database returns the URL of an empty database, on a server that all tests of
// this process share and that ends with it.
func Database(t testing.TB) string {
	t.Helper()
	Need(t, "postgres")
	p, err := sharedPostgres()
	if err != nil {
		t.Fatal(err)
	}
	return p.Database(t)
}
