package users_test

import (
	"errors"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

func requireRefused(t *testing.T, url, user, password string) {
	t.Helper()
	client := mqtt.NewClient(mqtt.NewClientOptions().AddBroker(url).SetUsername(user).SetPassword(password).SetProtocolVersion(4))
	defer client.Disconnect(0)
	token := client.Connect()
	<-token.Done()
	if err := token.Error(); !errors.Is(err, packets.ErrorRefusedBadUsernameOrPassword) && !errors.Is(err, packets.ErrorRefusedNotAuthorised) {
		t.Errorf("%s with %s: got %v, want a refusal", user, password, err)
	}
}

func TestAUsersLifeInARunningGateway(t *testing.T) {
	for name, files := range map[string]string{"config": "", "password file": "password_file: passwd\n"} {
		t.Run(name, func(t *testing.T) {
			g := gatewaytest.New(t, files+"queues: {orders: {}, stock: {}}\n")
			s := site{t, g.Dir}
			s.run(true, "\ufeffhunter 1\r\n", "user add al --put orders")
			g.Start()
			al := g.Device("till", gatewaytest.Login("al", "hunter 1"))
			al.Expect("put id=1 queue=orders body=tea", "ok state=committed")
			al.Expect("put id=2 queue=stock body=tea", "error code=SECURITY_ERROR_PUT_NOT_ALLOWED")

			// A broken config changes nothing.
			good := s.read("txgate.yaml")
			s.write("txgate.yaml", good+"queus: {}\n")
			s.must(g.Process.Signal(syscall.SIGHUP))
			g.WaitLog("queus")
			al.Expect("put id=3 queue=orders body=tea", "ok state=committed")

			s.write("txgate.yaml", strings.Replace(good, "put: [orders]", "put: [stock]", 1))
			g.Reload()
			al.Expect("put id=4 queue=orders body=tea", "error code=SECURITY_ERROR_PUT_NOT_ALLOWED")
			al.Expect("put id=2 queue=stock body=tea", "ok state=committed")

			s.run(true, "hunter 2\n", "user passwd al")
			g.Reload()
			select {
			case <-al.Lost():
			case <-time.After(servertest.Patience):
				t.Fatal("the connection outlived its password")
			}
			requireRefused(t, g.MQTTURL(), "al", "hunter 1")
			g.Device("till", gatewaytest.Login("al", "hunter 2")).Close()

			s.run(true, "", "user remove al")
			g.Reload()
			requireRefused(t, g.MQTTURL(), "al", "hunter 2")
			if strings.Contains(g.Log(), "hunter") {
				t.Error("the log shows a password")
			}
		})
	}
}

func TestMosquittoReadsOurPasswordFile(t *testing.T) {
	s := newSite(t, "password_file: passwd\n")
	s.run(true, "hunter", "user add al")
	broker := servertest.NewMosquitto(t, "allow_anonymous false", "password_file "+filepath.Join(s.dir, "passwd"))
	gatewaytest.Connect(t, broker.URL(), "till", gatewaytest.Login("al", "hunter"))
	requireRefused(t, broker.URL(), "al", "hunted")
}
