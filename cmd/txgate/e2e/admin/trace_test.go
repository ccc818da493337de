package admin_test

import (
	"bufio"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/gateway/admin"
)

// trace starts one, and returns the function that waits for its next event.
func (s site) trace(query string) func() (event admin.TraceEvent, ok bool) {
	response := s.open("GET /api/trace"+query, "")
	s.t.Cleanup(func() { response.Body.Close() })
	equal(s.t, "status", response.StatusCode, http.StatusOK)
	lines := bufio.NewScanner(response.Body)
	return func() (event admin.TraceEvent, ok bool) {
		for lines.Scan() {
			if data, found := strings.CutPrefix(lines.Text(), "data: "); found {
				return event, json.Unmarshal([]byte(data), &event) == nil
			}
		}
		return event, false
	}
}

func TestATraceFollowsOneClientWithoutPasswords(t *testing.T) {
	s := start(t, users()+anyQueue+"  inbox: {commands: true}\n")
	next := s.as("boss").trace("?client=till-7")
	s.as("till").command("another", "put queue=orders body=unseen")
	device := s.Device("till-7", gatewaytest.Login("till", "till-secret"))
	device.Expect("put id=1 queue=orders body=tea", "ok")
	if e, _ := next(); e.Command != "put id=1 queue=orders body=tea" || e.Reply != "ok op=put id=1 state=committed count=1" || e.User != "till" || e.Door != "mqtt" {
		t.Fatalf("the first event is %+v", e)
	}

	for _, c := range [][2]string{
		{"", "put queue=orders user=till pass=till-secret body=1"},
		{"", `{"op":"put","queue":"orders","user":"till","pass":"till-secret","body":1}`},
		{"", `{"op":"put","user":"till","pass":"till-secret`},
		{"", "put queue=orders user=till pass=mistyped-secret\n" + strings.Repeat("x", 5000)},
		{"", "put queue=orders user=till password=till-secret"},
		{"/put/queue=orders/user=till/pass=till-secret", "1"},
		{"", "put queue=inbox delay=1h body=put queue=orders user=till pass=till-secret"},
	} {
		s.as("till").try("POST /api/commands/till-7"+c[0], c[1])
		if e, _ := next(); !strings.Contains(e.Command, "put") || strings.Contains(e.Command+e.Reply, "secret") {
			t.Fatalf("%q was traced as %+v", c, e)
		}
	}
	kept := s.as("boss").expect("GET /api/refusals", "", http.StatusOK, "NOT_AUTHENTICATED") + s.as("boss").bodies("inbox")[0] + s.Log()
	if strings.Contains(kept, "-secret") {
		t.Fatalf("a password was kept: %s", kept)
	}

	device.Expect("begin tx=slow timeout=1ms", "ok")
	next()
	if e, _ := next(); e.Command != "" || !strings.Contains(e.Reply, "op=timeout tx=slow") {
		t.Fatalf("the timeout was traced as %+v", e)
	}

	s.Configure(strings.Replace(users(), "admin: true", "admin: false", 1))
	s.Reload()
	s.as("till").command("till-7", "put queue=orders body=private")
	if e, ok := next(); ok {
		t.Fatalf("someone who is no longer an admin saw %+v", e)
	}
}

func TestRefusalsSayWhyADeviceWasRefused(t *testing.T) {
	s := start(t, users()+anyQueue)
	device := s.Device("till-7", gatewaytest.Login("till", "till-secret"))
	equal(t, "subscribed", device.TrySubscribe("boss/#"), false)
	s.as("nobody").expect("GET /api/queues", "", http.StatusUnauthorized)
	device.Expect("batch\npublish topic=shop/a body=1\npublish topic=boss/b body=1", "error")
	for range 3 {
		device.Expect("multicast queues=orders,payroll body=1", "error")
	}

	list := fetch[admin.RefusalList](s.as("boss"), "GET /api/refusals").Refusals
	equal(t, "entries", len(list), 4)
	equal(t, "repeats", list[0].Count, 3)
	contains(t, list[0].Client+list[0].What+list[0].Rule, "till-7", "multicast payroll", "is denied", "txgate.yaml:")
	contains(t, list[1].What+list[1].Rule, "publish boss/b", "no rule grants")
	contains(t, list[2].User+list[2].What, "nobody", "HTTP login")
	contains(t, list[3].Rule, `no rule grants subscribe "boss/#"`)
	equal(t, "found", fetch[admin.RefusalList](s.as("boss"), "GET /api/refusals?search=payroll").Total, 1)
}
