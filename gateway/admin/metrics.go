package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	// labelledQueues bounds the series: only so many queues, the deepest, have their own.
	labelledQueues = 5000
	// scrapeTime is within Prometheus's default of ten seconds.
	scrapeTime = 8 * time.Second
)

func (d *Door) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{d})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// collector reads the figures at each scrape, so that none is kept twice.
type collector struct{ *Door }

// Describe names nothing, which registers the collector without running it.
func (collector) Describe(chan<- *prometheus.Desc) {}

// scrape makes metrics. Each function that it returns takes a value and its labels' values.
type scrape chan<- prometheus.Metric

type series func(value float64, labels ...string)

func (s scrape) metric(kind prometheus.ValueType, name, help string, labels []string) series {
	desc := prometheus.NewDesc("txgate_"+name, help, labels, nil)
	return func(value float64, labels ...string) {
		s <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
	}
}

func (s scrape) gauge(name, help string, labels ...string) series {
	return s.metric(prometheus.GaugeValue, name, help, labels)
}

func (s scrape) counter(name, help string, labels ...string) series {
	return s.metric(prometheus.CounterValue, name+"_total", help, labels)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTime)
	defer cancel()
	s := scrape(out)
	state, survey := c.survey(ctx)
	health := c.g.Manager.Health()
	s.gauge("build_info", "Always 1.", "version")(1, c.Version)
	s.gauge("store_available", "1 while the store answers.")(oneIf(state.answers()))
	s.gauge("store_full", "1 while new messages are refused for lack of space.")(oneIf(health.Full))
	s.counter("store_commits", "Groups written, each with one sync.")(float64(health.Commits))
	s.counter("store_commit_seconds", "Time spent waiting for those writes.")(health.CommitTime.Seconds())
	s.counter("store_jobs", "Pieces of work that the writer has run.")(float64(health.Jobs))
	s.activity(c.observer)
	s.mqtt(c.Broker.Counters())
	if survey != nil {
		s.queues(survey.queues)
		s.transactions(&survey.transactions)
		s.remotes(survey.RemoteList)
	}
}

func (s scrape) activity(o *observer) {
	commands := s.counter("commands", "Commands answered.", "op")
	for i, verb := range verbs {
		commands(float64(o.commands[i].Load()), string(verb))
	}
	refusals := s.counter("refusals", "Commands, logins, subscriptions and publishes refused, and transactions timed out.", "code")
	for code, count := range o.refusals.byCode() {
		refusals(float64(count), string(code))
	}
	ended := s.counter("transactions_ended", "Transactions ended, apart from batches and other lone commands.", "state")
	ended(float64(o.committed.Load()), "committed")
	ended(float64(o.backedOut.Load()), "backed_out")
}

func (s scrape) mqtt(m MQTT) {
	s.gauge("mqtt_connections", "Clients logged in to this gateway.")(float64(m.Connections))
	s.gauge("mqtt_sessions", "MQTT sessions in the store, offline ones included.")(float64(m.Sessions))
	s.gauge("mqtt_subscriptions", "Subscriptions of those sessions.")(float64(m.Subscriptions))
	s.counter("mqtt_accepted", "Connections accepted.")(float64(m.Accepted))
	s.counter("mqtt_packets_received", "Packets received.")(float64(m.PacketsReceived))
	s.counter("mqtt_packets_sent", "Packets sent.")(float64(m.PacketsSent))
	s.counter("mqtt_dropped", "QoS 0 messages and replies that a session could not have.")(float64(m.Dropped))
}

func (s scrape) queues(queues []Queue) {
	var (
		depth        = s.gauge("queue_depth", "Messages held: ready, delayed and claimed.", "queue")
		delayed      = s.gauge("queue_delayed", "Messages that wait for their time.", "queue")
		claimed      = s.gauge("queue_claimed", "Messages out with a consumer.", "queue")
		bytes        = s.gauge("queue_bytes", "Size of the bodies held.", "queue")
		consumers    = s.gauge("queue_consumers", "Subscribers and waiting gets on this gateway.", "queue")
		fill         = s.gauge("queue_fill_ratio", "Share of max_depth or max_bytes in use, if the queue has one.", "queue")
		deadLetters  = s.gauge("dead_letters", "Depth of a dead-letter queue.", "queue")
		put          = s.counter("queue_put", "Messages put.", "queue")
		consumed     = s.counter("queue_consumed", "Messages consumed.", "queue")
		deadLettered = s.counter("queue_dead_lettered", "Messages that left as dead letters.", "queue")
	)
	s.gauge("queues", "Queues that are declared or have been used.")(float64(len(queues)))
	sortQueues(queues, "depth")
	for i, q := range queues {
		if q.HoldsDeadLetters {
			deadLetters(float64(q.Depth), q.Name)
		}
		if i >= labelledQueues {
			continue
		}
		depth(float64(q.Depth), q.Name)
		delayed(float64(q.Delayed), q.Name)
		claimed(float64(q.Claimed), q.Name)
		bytes(float64(q.Bytes), q.Name)
		consumers(float64(q.Consumers), q.Name)
		put(float64(q.Put), q.Name)
		consumed(float64(q.Consumed), q.Name)
		deadLettered(float64(q.DeadLettered), q.Name)
		if q.MaxDepth > 0 || q.MaxBytes > 0 {
			fill(q.fill(), q.Name)
		}
	}
}

func (s scrape) transactions(counts *TransactionCounts) {
	unfinished := s.gauge("transactions", "Unfinished transactions.", "state")
	oldest := s.gauge("transaction_oldest_seconds", "Age of the oldest of them.", "state")
	for state, count := range counts.byState() {
		unfinished(float64(count.Count), string(state))
		oldest(float64(count.OldestSeconds), string(state))
	}
}

func (s scrape) remotes(list RemoteList) {
	var (
		down         = s.gauge("remote_down", "1 if this gateway sends to the remote and its latest try failed.", "remote")
		backlog      = s.gauge("remote_backlog", "Messages that the remote has yet to take.", "remote")
		bytes        = s.gauge("remote_backlog_bytes", "Size of their bodies.", "remote")
		delivered    = s.counter("remote_delivered", "Messages that it took.", "remote")
		pulled       = s.counter("remote_pulled", "Messages pulled from it.", "remote")
		deadLettered = s.counter("remote_dead_lettered", "Forwarded messages that it refused.", "remote")
	)
	for _, r := range list.Remotes {
		down(oneIf(r.down()), r.Name)
		backlog(float64(r.Backlog), r.Name)
		bytes(float64(r.BacklogBytes), r.Name)
		delivered(float64(r.Delivered), r.Name)
		pulled(float64(r.Pulled), r.Name)
		deadLettered(float64(r.DeadLettered), r.Name)
	}
	if b := list.Bridge; b != nil {
		s.gauge("bridge_down", "1 if this gateway should serve the existing broker and cannot.")(oneIf(b.down()))
		s.gauge("bridge_backlog", "Publishes and replies that the existing broker has yet to take.")(float64(b.Backlog))
	}
}
