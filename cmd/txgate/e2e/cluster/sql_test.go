package cluster_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

func TestTheManualsSQLRunsOnTheShippedConfig(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	g := gatewaytest.Start(t, strings.NewReplacer(
		"postgres://txgate:${DATABASE_PASSWORD}@127.0.0.1:5432/txgate", s.store, "  shop:", "  "+s.role+":",
		"  listen: [tcp://127.0.0.1:1883]", "  prefix: /proxy", "127.0.0.1:8080", "127.0.0.1:0",
		"\nusers:", fmt.Sprintf("\nusers:\n  till-7: {roles: [device], password: %q}", gatewaytest.Hash("secret")),
	).Replace(read(t, "configs/postgres.yaml")))
	till, shop := g.Device("till-7", gatewaytest.Login("till-7", "secret")), s.backEnd()
	till.Expect("put id=1 queue=orders corr=c1 body=tea", "ok state=committed")
	for _, block := range regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(read(t, "docs/postgres.md"), -1) {
		shop.exec(block[1])
	}
	shop.want(`select till || ' ' || item from sales`, "till-7 tea")
	if got := till.Take("devices.till-7"); got.Body() != "sold" || !got.Has("corr=c1 from="+s.role) {
		t.Errorf("the till got %q", got)
	}
}

func TestSQLPutsAndGetsArePartOfTheBackEndsTransaction(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	g := s.gateway("{in: {}, out: {}}", "{get: [in], put: [out]}")
	d, one, two := g.Device("till"), s.backEnd(), s.backEnd()
	d.Expect("batch\nput queue=in body=1\nput queue=in body=2\nput queue=in body=3", "ok")

	one.exec(`begin; select txgate.put('out', 'rolled back')`)
	one.wantGet(`'in'`, "1")
	// An open transaction holds up neither other back ends nor the gateway.
	two.wantGet(`'in'`, "2")
	two.exec(`select txgate.put('out', 'first')`)
	if got := d.Take("out").Body(); got != "first" {
		t.Errorf("got %q", got)
	}
	one.exec(`rollback`)

	one.exec(`begin; select txgate.put('out', 'second')`)
	one.wantGet(`'in'`, "1")
	one.exec(`savepoint s; select txgate.put('out', 'undone')`)
	one.wantGet(`'in'`, "3")
	one.exec(`rollback to s`)
	g.Kill()
	one.exec(`commit`)
	g.Start()
	d = g.Device("till")
	wantQueue(t, d, "out", "second")

	two.exec(`begin`)
	two.wantGet(`'in', 10`, "3")
	two.conn.Close(t.Context())
	one.wantGet(`'in', 10, '60s'`, "3")
	one.wantGet(`'in'`)

	// Once SQL no longer reads a queue, what was set aside for it comes back.
	d.Expect("put queue=in body=4", "ok")
	g.Stop()
	g.Configure("store: " + s.store + gatewaytest.Open)
	g.Start()
	d = g.Device("till")
	if got := d.Take("in"); got.Body() != "4" || !got.Has("deliveries=1") {
		t.Errorf("got %q", got)
	}
	wantQueue(t, d, "in")
	one.wantError(`select txgate.get('in')`, "SECURITY_ERROR_GET_NOT_ALLOWED")
}

func TestSQLCarriesAMessagesFields(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	d, shop := s.gateway("{in: {}, out: {}}", "{get: [in], put: [in, out]}").Device("till"), s.backEnd()

	id, err := shop.texts(`select txgate.put('out', $1::bytea, '{"a": "x''); --", "n": 2}', type => 'a/b', corr => '\x00ff',
		reply_to => 'in', priority => 7, session => 's', session_end => true)`, []byte("\x00\xff"))
	must(t, err)
	got := d.Take("out")
	if got.Body() != "\x00\xff" || got.Field("p.a") != "x'); --" || got.Field("corr") != "\x00\xff" ||
		!got.Has("p.n=2 type=a/b reply_to=in priority=7 session=s end=true message_id="+id[0]) {
		t.Errorf("got %q", got)
	}
	d.Expect("put queue=in p.a=%22%C3%A9 type=a/b corr=%00%FF reply_to=out priority=7\n", "ok")
	shop.want(`select concat_ws(' ', sender, length(body), props->>'a', type, corr, reply_to, priority, session is null,
		committed > now() - interval '1 hour') from txgate.get('in')`, `anonymous 0 "é a/b \x00ff out 7 t t`)

	large := strings.Repeat("0123456789", 300_000)
	shop.exec(`select txgate.put('in', $1::text)`, large)
	shop.wantGet(`'in'`, large)

	shop.exec(`select txgate.put('in', 'late', delay => '1 hour'), txgate.put('in', 'low', priority => 0), txgate.put('in', 'high', priority => 9)`)
	shop.wantGet(`'in', 5`, "high", "low")
	shop.exec(`select txgate.put('in', 'stale', ttl => '200ms')`)
	if got := d.Take("dead"); got.Body() != "stale" || !got.Has("origin=in reason=expired") {
		t.Errorf("got %q", got)
	}

	// A session's messages go to one transaction at a time.
	other := s.backEnd()
	d.Expect("batch\nput queue=in session=s body=s1\nput queue=in session=s body=s2\nput queue=in body=free", "ok")
	shop.exec(`begin`)
	shop.wantGet(`'in'`, "s1")
	other.wantGet(`'in', 5`, "free")
	shop.exec(`commit`)
	other.wantGet(`'in', 5`, "s2")
}

func TestSQLRefusesWithTheCauseAndTheRemedy(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	g := gatewaytest.Start(t, s.config(`{in: {}, a_b: {}, axb: {}, small: {max_depth: 1}}`, `{get: [in], put: [a_b, small, "x*"]}`)+"limits: {message: 1MiB}")
	shop := s.backEnd()
	for sql, want := range map[string]string{
		`select txgate.put('axb', 'x')`:                                            "SECURITY_ERROR_PUT_NOT_ALLOWED",
		`select txgate.get('a_b')`:                                                 "Add the queue to sql." + s.role + ".get",
		`select txgate.put('xyz', 'x')`:                                            "NO_SUCH_QUEUE",
		`select txgate.put('$bridge', 'x')`:                                        "BAD_COMMAND: The queue name",
		`select txgate.put(null, 'x')`:                                             "BAD_COMMAND: The queue name",
		`select txgate.put('a_b', null)`:                                           "BAD_COMMAND: The body is null",
		`select txgate.put('a_b', 'x', '[]')`:                                      "BAD_COMMAND: props",
		`select txgate.put('a_b', 'x', '{"a": null}')`:                             "BAD_COMMAND: A property",
		`select txgate.put('a_b', 'x', priority => 10)`:                            "BAD_COMMAND: The priority",
		`select txgate.put('a_b', 'x', ttl => '-1s')`:                              "BAD_COMMAND: delay or ttl",
		`select txgate.put('a_b', 'x', session_end => true)`:                       "BAD_COMMAND: session_end",
		`select txgate.put('a_b', repeat('x', 2000000))`:                           "TOO_LARGE",
		`select txgate.put('a_b', 'x', delay => '5000000 years -1800000000 days')`: "BAD_COMMAND: delay or ttl",
		`select txgate.get('in', 0)`:                                               "BAD_COMMAND: max or wait",
		`select * from txgate.ready`:                                               "permission denied",
		`select * from txgate.records`:                                             "permission denied",
		`insert into txgate.rights values ('a', 'put', '%')`:                       "permission denied",
	} {
		shop.wantError(sql, want)
	}

	// Each put is either refused or delivered, and the refusal ends with its cause.
	put := func() error {
		_, err := shop.conn.Exec(t.Context(), `select txgate.put('small', 'x'), pg_sleep(0.01)`)
		return err
	}
	accepted, err := 0, put()
	for ; err == nil && accepted < 5000; err = put() {
		accepted++
	}
	if !strings.Contains(fmt.Sprint(err), "QUEUE_FULL") {
		t.Fatalf("after %d puts: %v", accepted, err)
	}
	for d := g.Device("till"); accepted > 0; accepted-- {
		d.Take("small")
	}
	for tries := 0; put() != nil; tries++ {
		if shop.exec(`select pg_sleep(0.05)`); tries == 1000 {
			t.Fatal("the empty queue is still refused")
		}
	}
}

func TestBackEndsOnTwoGatewaysMoveEachMessageOnce(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	const queues, rights, messages = "{in: {}, out: {}}", "{get: [in, out], put: [in, out]}", 1500
	doomed := s.gateway(queues, rights)
	s.gateway(queues, rights)
	shop := s.backEnd()
	shop.exec(`select txgate.put('in', n::text) from generate_series(1, $1::integer) n`, messages)

	var movers sync.WaitGroup
	for range 3 {
		mover := s.backEnd()
		movers.Go(func() {
			for round := 0; ; round++ {
				_, _ = mover.conn.Exec(t.Context(), `begin`)
				moved, err := mover.texts(`select txgate.put('out', body) from txgate.get('in', 20)`)
				end := []string{"commit", "commit", "rollback"}[round%3]
				if err == nil {
					_, err = mover.conn.Exec(t.Context(), end)
				}
				if err != nil {
					t.Error(err)
				}
				if err != nil || len(moved) == 0 {
					return
				}
			}
		})
	}
	got, err := shop.texts(`select convert_from(body, 'UTF8') from txgate.get('out', 1, '60s')`)
	must(t, err)
	doomed.Kill()
	movers.Wait()

	// One call takes many windows, and misses nothing that was committed before it.
	rest, err := shop.texts(`select convert_from(body, 'UTF8') from txgate.get('out', 100000)`)
	must(t, err)
	got = append(got, rest...)
	for n := 1; n <= messages; n++ {
		if !slices.Contains(got, strconv.Itoa(n)) || len(got) != messages {
			t.Fatalf("%d messages came, and %d may be missing", len(got), n)
		}
	}
	shop.wantGet(`'in'`)
}

func TestSQLSaysWhenNoGatewayRuns(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.gateway("{in: {}}", "{get: [in], put: [in]}").Stop()
	shop := s.backEnd()
	shop.wantGet(`'in'`)
	shop.exec(`select txgate.put('in', 'x')`)
	shop.wantError(`select txgate.get('in')`, "UNAVAILABLE: Queue in has messages, but no gateway is running")
}
