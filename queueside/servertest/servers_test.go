package servertest_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/txgate/txgate/queueside/servertest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPostgresKeepsCommitsOverAKillAndAStop(t *testing.T) {
	t.Parallel()
	server := servertest.NewPostgres(t)
	url := server.Database(t)
	run := func(sql string) int64 {
		conn, err := pgx.Connect(t.Context(), url)
		check(t, err)
		defer conn.Close(t.Context())
		tag, err := conn.Exec(t.Context(), sql)
		check(t, err)
		return tag.RowsAffected()
	}
	run("CREATE TABLE kept AS SELECT 1 AS n")
	check(t, server.Restart())
	check(t, server.Stop())
	check(t, server.Start())
	if rows := run("SELECT n FROM kept"); rows != 1 {
		t.Errorf("got %d rows, want 1", rows)
	}
}

func TestRabbitMQHasItsDefinitions(t *testing.T) {
	t.Parallel()
	server := servertest.NewRabbitMQ(t, servertest.RabbitMQOptions{
		Users:  []servertest.RabbitMQUser{{Name: "bob", Password: "b", Read: "^orders$", TopicWrite: "^a"}},
		Queues: []servertest.RabbitMQQueue{{Name: "orders", MaxLength: 5, Topics: []string{"a.#"}}, {Name: "secret"}},
	})
	conn, err := amqp.Dial(server.URL("bob", "b"))
	check(t, err)
	defer conn.Close()
	channel, err := conn.Channel()
	check(t, err)
	_, _, err = channel.Get("orders", true)
	check(t, err)
	if _, _, err = channel.Get("secret", true); err == nil || !strings.Contains(err.Error(), "ACCESS_REFUSED") {
		t.Errorf("reading a forbidden queue: %v", err)
	}
}

func TestActiveMQHasItsUsers(t *testing.T) {
	t.Parallel()
	server := servertest.NewActiveMQ(t, servertest.ActiveMQOptions{
		Users: []servertest.ActiveMQUser{{Name: "bob", Password: "b", Queues: []string{"jms.>"}}},
	})
	conn, err := net.Dial("tcp", server.Addr)
	check(t, err)
	defer conn.Close()
	answers := bufio.NewReader(conn)
	for _, step := range [][2]string{
		{"CONNECT\nlogin:bob\npasscode:b", "CONNECTED"},
		{"SEND\ndestination:/queue/jms.orders\nreceipt:1", "RECEIPT"},
		{"SEND\ndestination:/queue/secret\nreceipt:2", "ERROR"},
	} {
		fmt.Fprint(conn, step[0], "\n\n\x00")
		answer, err := answers.ReadString(0)
		check(t, err)
		if !strings.HasPrefix(strings.TrimSpace(answer), step[1]) {
			t.Fatalf("%q got %q, want %s", step[0], answer, step[1])
		}
	}
}

func TestAFailedStartShowsTheLog(t *testing.T) {
	t.Parallel()
	servertest.Need(t, "mosquitto")
	if _, err := servertest.StartMosquitto("no_such_setting 1"); err == nil || !strings.Contains(err.Error(), "no_such_setting") {
		t.Errorf("got %v", err)
	}
}

func TestAServerAndItsFilesEndWithTheirParent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
	if os.Getenv("TXGATE_TEST_PARENT") != "" {
		server := servertest.NewMosquitto(t)
		fmt.Println(server.Addr, server.Dir)
		os.Exit(3)
	}
	t.Parallel()
	servertest.Need(t, "mosquitto")
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "TXGATE_TEST_PARENT=1")
	out, _ := parent.Output()
	addr, dir, _ := strings.Cut(strings.TrimSpace(string(out)), " ")
	if parent.ProcessState.ExitCode() != 3 {
		t.Fatalf("the parent printed %s", out)
	}
	for deadline := time.Now().Add(servertest.Patience); ; time.Sleep(20 * time.Millisecond) {
		listener, portErr := net.Listen("tcp", addr)
		if portErr == nil {
			listener.Close()
		}
		_, dirErr := os.Stat(dir)
		if portErr == nil && os.IsNotExist(dirErr) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("port: %v; directory: %v", portErr, dirErr)
		}
	}
}
