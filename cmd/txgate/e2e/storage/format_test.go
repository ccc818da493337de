package storage_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/embedded"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/postgres"
	"github.com/txgate/txgate/queueside/servertest"
)

var keep = flag.String("keep", "", "write sample stores of today's format into testdata/`NAME`")

// The files of a sample. The first is the data directory of a killed gateway.
const (
	directorySample = "data.tar.gz"
	backupSample    = "backup"
	postgresSample  = "postgres.dump"
)

const siteConfig = gatewaytest.Anyone + `
limits: {store: 4MiB}
queues: {"*": {}}
services: {echo: {url: %q}}
remotes: {hub: {url: %q, queues: ["hub.*"], mode: forward}}
`

// site is a gateway that uses every part which stores something.
type site struct {
	*gatewaytest.Gateway
	t *testing.T
	// hub is down while a sample is made.
	hub *gatewaytest.Gateway
}

func newSite(t *testing.T, store string) *site {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Write(body)
	}))
	t.Cleanup(echo.Close)
	hub := gatewaytest.New(t, smallStore)
	config := store + fmt.Sprintf(siteConfig, echo.URL, hub.URL("/soap"))
	if _, err := servertest.Find("mosquitto"); err == nil {
		config += fmt.Sprintf("mqtt: {broker: {url: %q, identity: command}}", servertest.NewMosquitto(t).URL())
	}
	return &site{Gateway: gatewaytest.New(t, config), t: t, hub: hub}
}

func TestKeptStoresStillOpen(t *testing.T) {
	t.Parallel()
	versions, _ := filepath.Glob("testdata/format-*")
	if len(versions) == 0 {
		t.Fatal("there is no sample; `make sample-stores` makes one")
	}
	for _, version := range versions {
		for name, load := range map[string]func(t *testing.T, sample string) *site{
			directorySample: loadDirectory, backupSample: loadBackup, postgresSample: loadPostgres,
		} {
			t.Run(filepath.Base(version)+"/"+name, func(t *testing.T) {
				t.Parallel()
				sample, err := filepath.Abs(filepath.Join(version, name))
				check(t, err)
				s := load(t, sample)
				s.hub.Start()
				s.Start()
				s.findMessages()
				s.findWork()
				s.Stop()
			})
		}
	}
}

func loadDirectory(t *testing.T, sample string) *site {
	s := newSite(t, "")
	check(t, os.Mkdir(s.Data, 0o700))
	packed, err := os.ReadFile(sample)
	check(t, err)
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	for files := tar.NewReader(unpacked); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			run(t, s.Gateway, 0, "verify", "No damage")
			return s
		}
		check(t, err)
		content, err := io.ReadAll(files)
		check(t, err)
		check(t, os.WriteFile(filepath.Join(s.Data, filepath.Base(header.Name)), content, 0o600))
	}
}

func loadBackup(t *testing.T, sample string) *site {
	s := newSite(t, "")
	if result := gatewaytest.Run(t, "restore", "--data", s.Data, sample); result.Status != 0 {
		t.Fatal(result)
	}
	return s
}

func loadPostgres(t *testing.T, sample string) *site {
	url := servertest.Database(t)
	runTool(t, "pg_restore", "--dbname", url, sample)
	return newSite(t, "store: "+url)
}

func runTool(t *testing.T, name string, args ...string) {
	if result := gatewaytest.Finish(t, exec.Command(servertest.Need(t, name), args...)); result.Status != 0 {
		t.Fatalf("%s: %s", name, result.Stderr)
	}
}

func TestKeepSampleStores(t *testing.T) {
	if *keep == "" {
		t.Skip("`make sample-stores` runs it")
	}
	servertest.Need(t, "mosquitto")
	dir, err := filepath.Abs(filepath.Join("testdata", *keep))
	check(t, err)
	check(t, os.MkdirAll(dir, 0o755))

	s := newSite(t, "")
	open := func() (queueside.Store, error) {
		return embedded.Open(s.Data, embedded.Options{MaxSize: embedded.MinSize})
	}
	s.fill(open)
	s.Kill()
	check(t, os.WriteFile(filepath.Join(dir, directorySample), pack(t, s.Data), 0o644))
	check(t, os.WriteFile(filepath.Join(dir, backupSample), []byte(gatewaytest.Run(t, "backup", "--data", s.Data, "-").Stdout), 0o644))
	wantEveryKindOfRecord(t, open)

	url := servertest.Database(t)
	s = newSite(t, "store: "+url)
	open = func() (queueside.Store, error) {
		return postgres.Open(t.Context(), url, postgres.Options{Log: slog.Default()})
	}
	s.fill(open)
	s.Stop()
	runTool(t, "pg_dump", "--format=custom", "--dbname", url, "--file", filepath.Join(dir, postgresSample))
}

// fill leaves some records in the tree, and the rest in the journal.
func (s *site) fill(open func() (queueside.Store, error)) {
	store, err := open()
	check(s.t, err)
	m := manager.New(farAhead{store}, manager.Options{Config: configs.Default()})
	check(s.t, m.Start())
	check(s.t, m.Close())
	s.Start()
	s.leaveMessages()
	s.Stop()
	s.Start()
	s.leaveWork()
}

// farAhead starts a store's clock so late that no time on the shelf counts
// towards its timeouts.
type farAhead struct{ queueside.Store }

func (s farAhead) Begin() (queueside.Changes, error) {
	changes, err := s.Store.Begin()
	changes.Now = time.Date(2150, 1, 1, 0, 0, 0, 0, time.UTC)
	return changes, err
}

func pack(t *testing.T, dir string) []byte {
	check(t, os.RemoveAll(filepath.Join(dir, "private")))
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	files := tar.NewWriter(compressed)
	check(t, files.AddFS(os.DirFS(dir)))
	check(t, files.Close())
	check(t, compressed.Close())
	return packed.Bytes()
}

func wantEveryKindOfRecord(t *testing.T, open func() (queueside.Store, error)) {
	store, err := open()
	check(t, err)
	defer store.Close()
	_, err = store.Begin()
	check(t, err)
	for letter := range queueside.Space(128) {
		records, err := store.Scan(queueside.Prefix(letter.Key()).First(1))
		check(t, err)
		if kind := queueside.DescribeKey(letter.Key()); len(records) == 0 && kind != fmt.Sprintf("record %q", letter.Key()) {
			t.Errorf("the sample has no %s", kind)
		}
	}
}
