package broker_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
)

// withAl is a config in which al has the rules, and root may do everything.
func withAl(rules string) string {
	return "queues: {q: {}}\nusers:\n" + user("root", everything) + user("al", rules)
}

func (g gateway) reload(config string) {
	g.t.Helper()
	g.Configure(config)
	g.Reload()
}

func TestRevokedSubscribeRightStopsLiveAndStoredSubscriptions(t *testing.T) {
	g := start(t, withAl("subscribe: [a, b]"))
	root, live := g.connect(as("root")), g.connect(as("al")).Subscribe(1, "#")
	stored := g.connect(as("al"), mqtt.Persistent("stored"), mqtt.ReceiveMaximum(1)).Subscribe(1, "#")
	root.Publish("a", "in flight", "queued")
	live.Gets("in flight", "queued")
	stored.Leave()

	g.reload(withAl("subscribe: [b]"))
	root.Publish("a", "revoked")
	root.Publish("b", "allowed")
	live.Gets("allowed")
	stored = g.connect(as("al"), mqtt.Persistent("stored"))
	stored.Gets("allowed")
	equal(t, "dead letters", g.deadLetters(2, as("root")),
		[]string{"in flight SECURITY_ERROR_GET_NOT_ALLOWED", "queued SECURITY_ERROR_GET_NOT_ALLOWED"})

	g.reload(withAl("subscribe: [a]"))
	root.Publish("a", "granted again")
	live.Gets("granted again")
	stored.Gets("granted again")
}

func TestRevokedPublishRightStopsPublishesAndWills(t *testing.T) {
	g := start(t, withAl("publish: [t]"))
	root, al := g.connect(as("root")).Subscribe(1, "t"), g.connect(as("al"), mqtt.Will("t", "will"))
	al.Publish("t", "allowed")
	g.reload(withAl("publish: [other]"))
	equal(t, "reason", al.TryPublish(mqtt.Message("t", "revoked")), notAuthorized)
	al.Crash()
	root.Gets("allowed")
}

func TestRevokedGetRightEndsAConsumerAndReturnsItsMessages(t *testing.T) {
	g := start(t, withAl("get: [q]"))
	root, al := g.connect(as("root")), g.connect(as("al"), mqtt.Persistent("c")).Subscribe(1, "/proxy/queues/q")
	root.Publish("/proxy/queues/q", "held")
	al.Holds("held")
	g.reload(withAl("put: [q]"))
	contains(t, al.Ended(notAuthorized), "You may not get from q")
	al = g.connect(as("al"), mqtt.Persistent("c"))
	al.Quiet()

	g.reload(withAl("get: [q]"))
	al.Gets("held")
}

func TestMosquittoFilesAreReadAsTheyAreAndReloaded(t *testing.T) {
	t.Parallel()
	g := gateway{gatewaytest.New(t, "password_file: passwd\nacl_file: acl\nusers: {anonymous: {}}"), t}
	passwd := filepath.Join(g.Dir, "passwd")
	run(t, "mosquitto_passwd", "-c", "-b", passwd, "al", secret)
	run(t, "mosquitto_passwd", "-H", "sha512", "-b", passwd, "bo", secret)
	run(t, "mosquitto_passwd", "-b", passwd, "cy", secret)
	const acl = "topic read news\n\n# People\nuser al\ntopic write news\ntopic read status/#\ntopic %s homes/#\n\npattern homes/%%u\npattern write status/%%c\n"
	g.WriteFile("acl", fmt.Sprintf(acl, "read"))
	g.Start()

	guest, al := g.connect().Subscribe(1, "news"), g.connect(as("al")).Subscribe(1, "homes/#")
	bo, cy := g.connect(as("bo"), mqtt.ID("lamp")).Subscribe(1, "homes/bo"), g.connect(as("cy"))
	al.Publish("news", "extra")
	guest.Gets("extra")
	bo.Publish("homes/bo", "warm")
	bo.Publish("status/lamp", "on")
	al.Gets("warm")
	for _, topic := range []string{"news", "homes/al", "status/oven"} {
		equal(t, topic, bo.TryPublish(mqtt.Message(topic, "")), notAuthorized)
	}
	equal(t, "the anonymous rule", bo.TrySubscribe(packets.SubOptions{Topic: "news"}, 0), notAuthorized)
	al.Subscribe(1, "status/#")
	g.connect(as("bo"), mqtt.ID("fan"), mqtt.Will(commands, "publish topic=status/fan body=off")).Crash()
	al.Gets("off")

	run(t, "mosquitto_passwd", "-b", passwd, "bo", "changed")
	run(t, "mosquitto_passwd", "-D", passwd, "cy")
	g.WriteFile("acl", fmt.Sprintf(acl, "deny"))
	g.Reload()
	bo.Ended(notAuthorized)
	cy.Ended(notAuthorized)
	g.refuses(badLogin, as("bo"))
	g.refuses(badLogin, as("cy"))
	g.connect(mqtt.Login("bo", "changed")).Publish("homes/bo", "cold")
	al.Quiet()
}
