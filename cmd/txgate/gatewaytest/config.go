package gatewaytest

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Anyone is the `users` part of a config that lets anonymous clients do everything.
const Anyone = `
users:
  anonymous: {put: ["*"], get: ["*"], publish: ["#"], subscribe: ["#"], call: ["*"], admin: true}
`

// Open is a config in which anyone may do everything and queues are made on first use.
const Open = Anyone + `
queues:
  "*": {}
`

// Hash returns a password's hash as mosquitto_passwd writes it, for a config or
// a password file. Each call has a new salt.
func Hash(password string) string {
	const rounds = 101
	salt := []byte(rand.Text()[:12])
	key, err := pbkdf2.Key(sha512.New, password, salt, rounds, sha512.Size)
	if err != nil {
		panic(err)
	}
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("$7$%d$%s$%s", rounds, encode(salt), encode(key))
}

// completeConfig adds the data directory and the listeners that a config leaves
// out, and sets g.MQTT and g.HTTP to the addresses that apply.
func (g *Gateway) completeConfig(config string) ([]byte, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(config), &document); err != nil {
		return nil, err
	}
	root := &yaml.Node{Kind: yaml.MappingNode}
	if len(document.Content) > 0 {
		root = document.Content[0]
	}
	if root.Kind != yaml.MappingNode {
		return nil, errors.New("the config is not a YAML mapping")
	}
	setting(root, "data", scalar(g.Data))
	http := setting(root, "http", &yaml.Node{Kind: yaml.MappingNode})
	g.HTTP = setting(http, "listen", scalar(g.HTTP)).Value
	mqtt := setting(root, "mqtt", &yaml.Node{Kind: yaml.MappingNode})
	listen := setting(mqtt, "listen", &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{scalar(g.MQTTURL())}})
	for _, listener := range listen.Content {
		if addr, plain := strings.CutPrefix(listener.Value, "tcp://"); plain {
			g.MQTT = addr
			break
		}
	}
	return yaml.Marshal(root)
}

// setting returns the value of a key, after setting it to fallback if it is absent.
func setting(mapping *yaml.Node, key string, fallback *yaml.Node) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	mapping.Content = append(mapping.Content, scalar(key), fallback)
	return fallback
}

func scalar(value string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: value} }
