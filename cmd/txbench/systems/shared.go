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

// Bridged is a gateway whose devices are connected to Mosquitto.
type Bridged struct {
	gateway *Gateway
	mosquitto *servertest.Mosquitto
}

// Bridge starts Mosquitto, tuned as configs/mosquitto.conf is, and starts the
// gateway again beside it. Consumers stay on the gateway's own listener.
func (g *Gateway) Bridge() (*Bridged, error) {
	mosquitto, err := servertest.StartMosquitto("max_inflight_messages 1024", "set_tcp_nodelay true")
	if err != nil {
		return nil, err
	}
	b := &Bridged{g, mosquitto}
	g.front.URL = mosquitto.URL()
	path := filepath.Join(g.server.Dir, "txgate.yaml")
	config, err := os.ReadFile(path)
	if err == nil {
		broker := fmt.Sprintf("mqtt: {broker: {url: %q, identity: topic}, ", mosquitto.URL())
		err = os.WriteFile(path, []byte(strings.Replace(string(config), "mqtt: {", broker, 1)), 0o600)
	}
	if err == nil {
		err = g.Restart()
	}
	if err != nil {
		mosquitto.Close()
	}
	return b, err
}

// Transactor connects a client to Mosquitto. Beside a broker, a client's name is its user's.
func (b *Bridged) Transactor(ctx context.Context, source *load.Source) (load.Client, error) {
	login := b.gateway.Login(source.ID)
	conn, err := mqtt.Dial(ctx, login)
	if err != nil {
		return nil, err
	}
	device := &Device{conn, "/proxy/commands/" + login.User}
	return &transactor{Device: device, gateway: b.gateway, source: source}, conn.Subscribe("/proxy/responses/" + login.User)
}

// Close ends Mosquitto.
func (b *Bridged) Close() error {
	b.mosquitto.Close()
	return nil
}
