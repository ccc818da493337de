package systems

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/mqtt"
	"github.com/txgate/txgate/queueside/servertest"
)

// Database is an empty database on the server that is PostgreSQL as a peer, so
// that txgate's store and plain inserts get the same settings and the same log.
type Database struct {
	// Setting is the line of a config that makes it the store.
	Setting string

	admin postgresSite
	url   string
}

// Database makes a database. There is one at a time.
func (p *Pool) Database() (*Database, error) {
	site, err := p.Open(Postgres, Spec{})
	if err != nil {
		return nil, err
	}
	d := &Database{admin: *site.(*postgresSite)}
	d.url = strings.Replace(d.admin.url, "/postgres?", "/store?", 1)
	d.Setting = "store: " + d.url
	return d, d.admin.exec("CREATE DATABASE store")
}

// Bytes is what the gateway's tables take on disk, with their indexes.
func (d *Database) Bytes(ctx context.Context) (size float64, err error) {
	conn, err := pgx.Connect(ctx, d.url)
	if err != nil {
		return 0, err
	}
	err = conn.QueryRow(ctx, `SELECT sum(pg_total_relation_size(oid)) FROM pg_class
		WHERE relnamespace = 'txgate'::regnamespace AND relkind = 'r'`).Scan(&size)
	return size, errors.Join(err, conn.Close(ctx))
}

// Close removes the database.
func (d *Database) Close() error {
	return errors.Join(d.admin.exec("DROP DATABASE store WITH (FORCE)"), d.admin.Close())
}

// Mosquitto is an existing broker, tuned as configs/mosquitto.conf is.
type Mosquitto struct {
	server *servertest.Mosquitto
	// gateways are beside it. The first is the active one.
	gateways []*Gateway
}

// StartMosquitto starts the broker, and starts each gateway again beside it.
// Consumers stay on a gateway's own listener.
func StartMosquitto(gateways ...*Gateway) (*Mosquitto, error) {
	server, err := servertest.StartMosquitto("max_inflight_messages 1024", "set_tcp_nodelay true")
	if err != nil {
		return nil, err
	}
	for _, g := range gateways {
		if err := g.join(server.URL()); err != nil {
			server.Close()
			return nil, err
		}
	}
	return &Mosquitto{server, gateways}, nil
}

func (g *Gateway) join(url string) error {
	g.front.URL = url
	path := filepath.Join(g.server.Dir, "txgate.yaml")
	config, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	bridged := strings.Replace(string(config), "mqtt: {", fmt.Sprintf("mqtt: {broker: {url: %q, identity: topic}, ", url), 1)
	return errors.Join(os.WriteFile(path, []byte(bridged), 0o600), g.server.Stop(), g.server.Start())
}

// Transactor connects a client. Beside a broker, a client's name is its user's.
func (m *Mosquitto) Transactor(ctx context.Context, source *load.Source) (load.Client, error) {
	login := m.gateways[0].Login(source.ID)
	conn, err := mqtt.Dial(ctx, login)
	if err != nil {
		return nil, err
	}
	device := &Device{conn, "/proxy/commands/" + login.User}
	return &transactor{Device: device, gateway: m.gateways[0], source: source}, conn.Subscribe("/proxy/responses/" + login.User)
}

// KillActive kills the gateway that serves the broker.
func (m *Mosquitto) KillActive() { m.gateways[0].server.Kill() }

// Close ends the broker.
func (m *Mosquitto) Close() error {
	m.server.Close()
	return nil
}
