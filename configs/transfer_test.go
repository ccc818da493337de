package configs_test

import (
	"strings"
	"testing"

	"github.com/txgate/txgate/configs"
)

func TestTransferSettingsThatCannotWork(t *testing.T) {
	for text, want := range map[string]string{
		`remotes: {r: {url: "http://h/soap", to: "http://far/soap"}}`:                                              "set mode: forward",
		`remotes: {r: {url: "http://h/soap", to: "http://u:p@far/soap", mode: forward}}`:                           "remove its user and password",
		`remotes: {r: {url: "http://h:8443"}}`:                                                                     "end it with /soap",
		`remotes: {r: {url: "http://h/soap", assurance: receipt}}`:                                                 "forward, transfer or delivery",
		`remotes: {r: {url: "http://h/soap", assurance: delivery, as_user: true}}`:                                 "remove as_user",
		`remotes: {r: {url: "amqp://h", ack_timeout: 1h}}`:                                                         "only with another txgate",
		`routes: {r: {url: "http://h/soap", to: "*"}}`:                                                             "list the users",
		`routes: {r: {url: "http://h/soap", to: "*", users: nobody}}`:                                              "there is no user",
		`routes: {r: {url: "http://h/soap", users: "*"}}`:                                                          "list the addresses",
		`routes: {a: {url: "http://h/soap", to: "*", users: "*"}, b: {url: "http://i/soap", to: "*", users: "*"}}`: "under one route only",
	} {
		if _, err := configs.Parse([]byte(text), t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
