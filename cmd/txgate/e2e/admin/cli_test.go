package admin_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/gateway/admin"
	"github.com/txgate/txgate/queueside/servertest"
)

// run runs txgate as the admin, and requires an exit status. It returns the
// output with each run of spaces as one.
func (s site) run(status int, args ...string) string {
	s.t.Helper()
	cmd := gatewaytest.Command(s.t, args...)
	cmd.Env = append(cmd.Env, "TXGATE_API="+s.URL("/"), "TXGATE_USER=boss", "TXGATE_PASSWORD=boss-secret")
	result := gatewaytest.Finish(s.t, cmd)
	if result.Status != status {
		s.t.Fatalf("txgate %q ended with %+v", args, result)
	}
	return regexp.MustCompile(" +").ReplaceAllString(result.Stdout+result.Stderr, " ")
}

func TestTheQueueCommands(t *testing.T) {
	s := start(t, users()+anyQueue)
	till, boss := s.as("till"), s.as("boss")
	till.fill("orders", 1200, "")
	till.command("shop", "put queue=.. ttl=1ms\nred\x1b[31m\ttext\n")
	boss.awaitDepth("dead", 1)

	contains(t, s.run(0, "queue", "list"), "QUEUE DEPTH READY", "\norders 1,200 1,200 0 0 3.6 KiB")
	contains(t, s.run(0, "queue", "show", "dead"), "Depth: 1 (1 ready", "1 .. expired")
	contains(t, s.run(0, "queue", "browse", "dead"), `.. expired red\x1b[31m\ttext\n`)
	var page admin.MessagePage
	if err := json.Unmarshal([]byte(s.run(0, "queue", "browse", "orders", "--limit", "1100", "--json")), &page); err != nil {
		t.Fatal(err)
	}
	equal(t, "the last browsed", *page.Messages[len(page.Messages)-1].Body, "1099")

	contains(t, s.run(0, "queue", "redrive", "dead", "--dry-run"), "Would redrive 1 message")
	contains(t, s.run(0, "queue", "redrive", "dead", "--origin", ".."), "Redrove 1 message")
	contains(t, s.run(0, "queue", "show", "..", "--json"), `"depth": 1`)
	contains(t, s.run(1, "queue", "redrive", "orders"), "1,200 It has no origin", "--to")

	contains(t, s.run(0, "queue", "purge", "orders", "--dry-run"), "Would delete 1,200 messages")
	contains(t, s.run(1, "queue", "purge", "orders", "--id", ""), "needs one value")
	equal(t, "depth", boss.queue("orders").Depth, 1200)
	contains(t, s.run(0, "queue", "purge", "orders"), "Deleted 1,200 messages")
	s.WaitLog("action=purge", "admin=boss")
	contains(t, s.run(0, "__complete", "queue", "purge", "or"), "orders\n:4")
	contains(t, s.run(0, "queue", "remove", "orders"), "Forgot orders")

	contains(t, s.run(1, "queue", "list", "--password", "wrong"), "wrong password")
	contains(t, s.run(1, "queue", "list", "--api", servertest.FreeAddr()), "nothing listens", "--api")
}

func TestTheTxCommands(t *testing.T) {
	s := start(t, users()+anyQueue)
	for _, client := range []string{"till-1", "till-2"} {
		s.as("till").command(client, "put tx=sale begin id=1 queue=orders body=tea")
	}
	contains(t, s.run(0, "tx", "list"), "NAME CLIENT OWNER STATE", "\nsale till-1 till open", "\nsale till-2 till open")
	contains(t, s.run(0, "__complete", "tx", "show", "s"), "sale\n")
	contains(t, s.run(1, "tx", "backout", "sale"), "2 transactions", "--client")
	contains(t, s.run(0, "tx", "show", "sale", "--client", "till-2"), "Owner: till", "1 send 3 B queue orders")
	contains(t, s.run(0, "tx", "backout", "sale", "--client", "till-2", "--dry-run"), "Would back out sale")
	contains(t, s.run(0, "tx", "backout", "sale", "--client", "till-2", "--owner", "till"), "Backed out sale of client till-2")
	contains(t, s.run(0, "tx", "list", "--json"), `"client": "till-1"`, `"total": 1`)
	contains(t, s.run(1, "tx", "show", "other"), "no unfinished transaction")
}

func TestTheManualNamesEveryCommand(t *testing.T) {
	t.Parallel()
	manual := readFile(t, "docs/cli.md")
	for _, parent := range []string{"", "queue", "tx", "user"} {
		args := append(append([]string{"__completeNoDesc"}, strings.Fields(parent)...), "")
		names, _, _ := strings.Cut(gatewaytest.Run(t, args...).Stdout, ":")
		contains(t, names, "\n")
		for name := range strings.FieldsSeq(names) {
			contains(t, manual, "`"+strings.TrimSpace(parent+" "+name))
		}
	}
}
