package servertest

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Admin and AdminPassword log in to RabbitMQ and ActiveMQ with every right.
const (
	Admin         = "admin"
	AdminPassword = "admin-secret"
)

const rabbitMQProgram = "rabbitmq-server"

// rabbitMQPrefix is where `make servers` installs RabbitMQ 4. Debian's is too old.
func rabbitMQPrefix() string {
	cache, _ := os.UserCacheDir()
	return filepath.Join(cache, "txgate", "rabbitmq")
}

// RabbitMQOptions says what a node has beyond the user Admin and the vhost "/".
type RabbitMQOptions struct {
	Users  []RabbitMQUser
	Queues []RabbitMQQueue
	// MQTT turns on the MQTT plugin.
	MQTT bool
	// Config has further lines of rabbitmq.conf.
	Config []string
}

// RabbitMQUser is a user and the regular expressions of what it may touch. An
// empty one allows nothing. The default exchange is named amq.default.
type RabbitMQUser struct {
	Name, Password         string
	Configure, Write, Read string
	// TopicWrite, if set, limits the routing keys it may publish to amq.topic.
	TopicWrite string
}

// RabbitMQQueue is a durable queue.
type RabbitMQQueue struct {
	Name string
	// Type is "quorum" unless set.
	Type string
	// MaxLength, if set, makes a full queue reject publishes.
	MaxLength int
	// Topics are routing keys of amq.topic that are bound to the queue.
	Topics []string
}

// RabbitMQ is a single RabbitMQ node. Addr is its AMQP listener.
type RabbitMQ struct {
	*Server
	// MQTTAddr is its MQTT listener, if it was asked for.
	MQTTAddr string
}

// StartRabbitMQ starts a node, with a port mapper of its own.
func StartRabbitMQ(options RabbitMQOptions) (*RabbitMQ, error) {
	program, err := Find(rabbitMQProgram)
	if err != nil {
		return nil, err
	}
	r := &RabbitMQ{Server: &Server{Args: []string{program}, Addr: FreeAddr(), ReadyLine: "Server startup complete"}}
	config := []string{
		"listeners.tcp.1 = " + r.Addr,
		"distribution.listener.interface = 127.0.0.1",
		"definitions.import_backend = local_filesystem",
		"definitions.local.path = definitions.json",
		"log.console = true", "log.file = false",
	}
	plugins := "[]."
	if options.MQTT {
		r.MQTTAddr, plugins = FreeAddr(), "[rabbitmq_mqtt]."
		config = append(config, "mqtt.listeners.tcp.1 = "+r.MQTTAddr)
	}
	definitions, err := options.definitions()
	if err != nil {
		return nil, err
	}
	r.Dir, err = serverDir("rabbitmq", map[string]string{
		"rabbitmq.conf":    strings.Join(append(config, options.Config...), "\n") + "\n",
		"enabled_plugins":  plugins,
		"definitions.json": string(definitions),
	})
	if err != nil {
		return nil, err
	}

	bin, mapperAddr := filepath.Join(rabbitMQPrefix(), "bin"), FreeAddr()
	r.helper = &Server{
		Args: []string{filepath.Join(bin, "epmd"), "-address", "127.0.0.1", "-port", Port(mapperAddr)},
		Addr: mapperAddr,
	}
	if err := r.helper.Start(); err != nil {
		return nil, err
	}
	r.Env = []string{
		"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + r.Dir,
		"LANG=C.UTF-8",
		"ERL_EPMD_ADDRESS=127.0.0.1",
		"ERL_EPMD_PORT=" + Port(mapperAddr),
		"ERL_FLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"RABBITMQ_NODENAME=rabbit@localhost",
		"RABBITMQ_DIST_PORT=" + Port(FreeAddr()),
		"RABBITMQ_CONFIG_FILE=" + filepath.Join(r.Dir, "rabbitmq.conf"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + filepath.Join(r.Dir, "enabled_plugins"),
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(r.Dir, "data"),
		"RABBITMQ_LOG_BASE=" + r.Dir,
		// This makes the script exec the VM, so that signals reach it.
		"RABBITMQ_ALLOW_INPUT=1",
		"RABBITMQ_SERVER_START_ARGS=-noinput +Bd",
	}
	return r, r.launch()
}

// NewRabbitMQ is StartRabbitMQ for a test.
func NewRabbitMQ(t testing.TB, options RabbitMQOptions) *RabbitMQ {
	t.Helper()
	return forTest(t, rabbitMQProgram, func() (*RabbitMQ, error) { return StartRabbitMQ(options) })
}

// URL is the AMQP address with a login.
func (r *RabbitMQ) URL(user, password string) string {
	return "amqp://" + url.UserPassword(user, password).String() + "@" + r.Addr + "/"
}

// definitions renders the file that RabbitMQ imports as it boots.
func (o RabbitMQOptions) definitions() ([]byte, error) {
	type object = map[string]any
	lists := map[string][]object{"vhosts": {{"name": "/"}}}
	add := func(list string, entry object) {
		entry["vhost"] = "/"
		lists[list] = append(lists[list], entry)
	}
	admin := RabbitMQUser{Name: Admin, Password: AdminPassword, Configure: ".*", Write: ".*", Read: ".*"}
	for _, u := range append([]RabbitMQUser{admin}, o.Users...) {
		const salt = "salt"
		sum := sha256.Sum256([]byte(salt + u.Password))
		add("users", object{
			"name": u.Name, "tags": []string{}, "hashing_algorithm": "rabbit_password_hashing_sha256",
			"password_hash": base64.StdEncoding.EncodeToString(append([]byte(salt), sum[:]...)),
		})
		add("permissions", object{"user": u.Name, "configure": u.Configure, "write": u.Write, "read": u.Read})
		if u.TopicWrite != "" {
			add("topic_permissions", object{"user": u.Name, "exchange": "amq.topic", "write": u.TopicWrite, "read": ".*"})
		}
	}
	for _, q := range o.Queues {
		arguments := object{"x-queue-type": cmp.Or(q.Type, "quorum")}
		if q.MaxLength > 0 {
			arguments["x-max-length"], arguments["x-overflow"] = q.MaxLength, "reject-publish"
		}
		add("queues", object{"name": q.Name, "durable": true, "auto_delete": false, "arguments": arguments})
		for _, key := range q.Topics {
			add("bindings", object{
				"source": "amq.topic", "routing_key": key, "arguments": object{},
				"destination": q.Name, "destination_type": "queue",
			})
		}
	}
	return json.Marshal(lists)
}
