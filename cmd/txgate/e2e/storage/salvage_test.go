package storage_test

import (
	"flag"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/embedded"
)

var everyHole = flag.Bool("holes", false, "salvage the sample store without each of its records in turn, not just a few")

// edit changes a stopped gateway's records.
func edit(t *testing.T, g *gatewaytest.Gateway, change func(queueside.Store, []queueside.Record)) {
	store, err := embedded.Open(g.Data, embedded.Options{MaxSize: embedded.MinSize})
	check(t, err)
	defer store.Close()
	_, err = store.Begin()
	check(t, err)
	records, err := store.Scan(queueside.Range{From: "\x00", To: "\xff"})
	check(t, err)
	change(store, records)
	check(t, store.Commit())
}

// Whichever record damage takes, what is salvaged must serve without stopping.
func TestSalvagedStoreServes(t *testing.T) {
	t.Parallel()
	sample, err := filepath.Abs(filepath.Join("testdata", "format-1", backupSample))
	check(t, err)
	var keys []string
	edit(t, loadBackup(t, sample).Gateway, func(_ queueside.Store, records []queueside.Record) {
		for _, record := range records {
			// Bodies are what the most kinds of record lean on.
			if space := queueside.Space(record.Key[0]); *everyHole || space == queueside.SpaceChunk {
				keys = append(keys, record.Key)
			}
		}
	})
	for i, key := range keys {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			s := loadBackup(t, sample)
			edit(t, s.Gateway, func(store queueside.Store, _ []queueside.Record) { store.Delete(key) })
			t.Log("without", queueside.DescribeKey(key))
			run(t, s.Gateway, 0, "compact --salvage")
			s.hub.Start()
			s.Start()
			s.useEverything()
			s.Stop()
		})
	}
}

// useEverything takes any answer.
func (s *site) useEverything() {
	worker, till := s.Device("worker"), s.Device("till")
	for _, command := range []string{
		"get tx=T id=1 queue=jobs", "fragment tx=T msg=3 part=2 last body=whole", "commit tx=T", "backout tx=T",
		"fragment msg=M part=2 last body=two", "publish topic=news/2 body=new", "put queue=hub.orders body=new",
	} {
		worker.Ask(command)
	}
	for _, command := range []string{"put id=1 queue=orders body=plain", "get tx=A begin id=1 app=A", "commit tx=A", "close app=A"} {
		till.Ask(command)
	}
	s.Device("reader", gatewaytest.Persistent("reader")).Subscribe("#")
	s.publishAtQoS2()
	for queue := range strings.FieldsSeq("orders files copies later tables jobs results uploads once soap notes dead") {
		worker.Expect("put priority=0 queue="+queue+" body=last", "ok")
		if bodies := worker.Drain(queue); len(bodies) == 0 || bodies[len(bodies)-1] != "last" {
			s.t.Errorf("%s gave %.20q", queue, bodies)
		}
	}
	for _, path := range []string{"/api/queues", "/api/transactions", "/api/clients", "/metrics"} {
		s.http(http.MethodGet, path, "")
	}
}
