//go:build linux

package limits_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// job is work of size n. Its names carry n, so that it can run at two sizes.
type job struct {
	name  string
	usual int
	run   func(c *capped, n int)
}

// pipe sends commands that have no reply, one for each number below n.
func (c *capped) pipe(n int, command func(i int) string) {
	for i := range n {
		c.greedy.Client.Publish("/proxy/commands/"+c.greedy.Name, 0, false, command(i))
	}
}

// consume takes n messages from a queue as a subscriber.
func (c *capped) consume(queue string, n int) {
	d := c.as("greedy", queue)
	d.Subscribe("/proxy/queues/" + queue)
	for range n {
		d.Next()
	}
}

// backlog puts n messages with the fields in one batch, and consumes them.
func backlog(fields string) func(*capped, int) {
	return func(c *capped, n int) {
		queue := fmt.Sprint("q", n)
		c.greedy.Expect("batch"+repeat(n, "\nput queue="+queue+" "+fields+" body=x"), "ok")
		c.consume(queue, n)
	}
}

var jobs = []job{
	{"batch", 100, backlog("")},
	{"delayed messages", 100, backlog("delay=1ms")},
	{"sessions", 100, backlog("session=s%d end")},
	{"one session", 100, backlog("session=s")},
	{"JSON batch", 100, func(c *capped, n int) {
		const op = `{"op":"put","queue":"q","body":{"n":%d}}`
		if reply := c.greedy.Ask(`{"op":"batch","ops":[` + repeat(n, op+",") + `{"op":"put","queue":"q"}]}`); !strings.Contains(string(reply), "committed") {
			c.t.Fatal(reply)
		}
	}},
	{"operations", 100, func(c *capped, n int) {
		c.greedy.Expect(fmt.Sprint("begin tx=", n), "ok")
		c.pipe(n, func(i int) string { return fmt.Sprintf("put tx=%d id=%d quiet queue=q body=x", n, i) })
		c.greedy.Expect(fmt.Sprintf("commit tx=%d count=%[1]d", n), "ok")
	}},
	{"gets that are backed out", 50, func(c *capped, n int) {
		c.greedy.Expect("batch"+repeat(n, fmt.Sprint("\nput queue=", n)), "ok")
		c.greedy.Expect(fmt.Sprint("begin tx=", n), "ok")
		c.pipe(n, func(i int) string { return fmt.Sprintf("get tx=%d id=%d queue=%[1]d max=200", n, i) })
		for range n {
			c.greedy.Reply()
		}
		c.greedy.Expect(fmt.Sprint("backout tx=", n), "ok")
		c.consume(fmt.Sprint(n), n)
	}},
	{"parts, backwards and with gaps", 100, func(c *capped, n int) {
		c.pipe(2*n, func(i int) string {
			return fmt.Sprintf("fragment msg=%d part=%d quiet body=%.*s", n, 2*(n-i%n)+i/n, 1+i%2, "xx")
		})
		c.greedy.Expect(fmt.Sprintf("fragment msg=%d part=1 queue=q", n), "ok")
		c.greedy.Expect(fmt.Sprintf("fragment msg=%d part=%d last", n, 2*n+2), "ok state=committed")
	}},
	{"message size", 4, func(c *capped, n int) {
		part := strings.Repeat("x", 32<<10)
		c.pipe(n, func(i int) string { return fmt.Sprintf("fragment msg=%d part=%d quiet body=%s", n, i+2, part) })
		c.greedy.Expect(fmt.Sprintf("fragment msg=%d part=1 queue=q%[1]d", n), "ok")
		c.greedy.Expect(fmt.Sprintf("fragment msg=%d part=%d last", n, n+2), "ok state=committed")
		c.consume(fmt.Sprint("q", n), 1)
	}},
	{"properties", 20, func(c *capped, n int) {
		c.greedy.Expect("batch"+repeat(10, "\nput queue=q"+repeat(n, " p.%d=x")), "ok")
	}},
	{"queues", 80, func(c *capped, n int) {
		c.greedy.Expect("multicast queues=q"+repeat(n, fmt.Sprint(",", n, ".%d")), "ok")
	}},
	{"remembered ids", 100, func(c *capped, n int) {
		c.pipe(n, func(i int) string { return fmt.Sprintf("put id=%d.%d queue=q", n, i) })
		for range n {
			c.greedy.Reply()
		}
	}},
	{"subscriptions", 50, func(c *capped, n int) {
		c.park(fmt.Sprint(n), strings.Fields(repeat(n, fmt.Sprint(n, "/%d/+ ")))...)
		c.greedy.Expect("batch"+repeat(n, fmt.Sprint("\npublish topic=", n, "/%d/x")), "ok")
	}},
	{"retained messages", 100, func(c *capped, n int) {
		c.greedy.Expect("batch"+repeat(n, fmt.Sprint("\npublish retain topic=", n, "/%d body=x")), "ok")
		c.greedy.Subscribe(fmt.Sprint(n, "/#"))
		for range n {
			c.greedy.Next()
		}
	}},
}

const wideLimits = "subscriptions: 100000"

// allocates returns the bytes that the gateway allocates during a job.
func (c *capped) allocates(run func()) float64 {
	read := func() float64 {
		request, err := http.NewRequest(http.MethodGet, c.URL("/metrics"), nil)
		check(c.t, err)
		request.SetBasicAuth("greedy", password)
		request.Header.Set("Accept-Encoding", "identity")
		response, err := http.DefaultClient.Do(request)
		check(c.t, err)
		defer response.Body.Close()
		metrics, err := io.ReadAll(response.Body)
		check(c.t, err)
		return number(c.t, metrics, `\ngo_memstats_alloc_bytes_total (\S+)`)
	}
	before := read()
	run()
	return read() - before
}

func TestTenTimesTheSizeAllocatesAboutTenTimesAsMuch(t *testing.T) {
	t.Parallel()
	for _, job := range jobs {
		t.Run(job.name, func(t *testing.T) {
			t.Parallel()
			// What the gateway does once a second may fall within a measurement.
			for range 3 {
				c := start(t, wideLimits)
				c.capMemory()
				usual := c.allocates(func() { job.run(c, job.usual) })
				tenfold := c.allocates(func() { job.run(c, 10*job.usual) })
				if t.Logf("%.0f bytes, and %.1f times that", usual, tenfold/usual); tenfold <= 15*usual {
					return
				}
			}
			t.Fail()
		})
	}
}

// BenchmarkTenfold reports the gateway's processor time at ten times the usual
// size, and how many times that it needs at a hundred.
func BenchmarkTenfold(b *testing.B) {
	for _, job := range jobs {
		b.Run(job.name, func(b *testing.B) {
			var spent [2]time.Duration
			for b.Loop() {
				c := start(b, wideLimits)
				for i, n := range [...]int{10*job.usual - 1, 100*job.usual - 10} {
					spent[i] -= c.processorTime()
					job.run(c, n)
					spent[i] += c.processorTime()
				}
				c.Kill()
			}
			b.ReportMetric(spent[0].Seconds()*1000/float64(b.N), "cpu-ms")
			b.ReportMetric(float64(spent[1])/float64(spent[0]), "times")
		})
	}
}

func (c *capped) processorTime() time.Duration {
	// This is the clock id that clock_getcpuclockid makes.
	var spent unix.Timespec
	check(c.t, unix.ClockGettime(int32(^c.Process.PID()<<3|2), &spent))
	return time.Duration(spent.Nano())
}
