package storage_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

const smallStore = "limits: {store: 16MiB}" + gatewaytest.Open

// flip changes one bit of each copy of a text in the files, and returns the last such file.
func flip(t *testing.T, pattern, text string) (damaged string) {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		check(t, err)
		if bytes.Contains(content, []byte(text)) {
			check(t, os.WriteFile(path, bytes.ReplaceAll(content, []byte(text), append([]byte{text[0] ^ 1}, text[1:]...)), 0))
			damaged = path
		}
	}
	if damaged == "" {
		t.Fatalf("%q is not in %s", text, pattern)
	}
	return damaged
}

// wantEndAtGet requires that the gateway stops rather than hand out a message.
func wantEndAtGet(t *testing.T, g *gatewaytest.Gateway, queue string, parts ...string) {
	t.Helper()
	d := g.Device("till")
	if token := d.Client.Publish("/proxy/commands/till", 1, false, "get tx=G begin id=1 queue="+queue); token.Wait() && token.Error() == nil {
		t.Fatalf("the get was answered: %s", d.Reply())
	}
	if g.Process.Wait() == nil {
		t.Error("the exit status was 0")
	}
	wantParts(t, g.Log(), parts...)
}

func TestFlippedBitInTheTree(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, smallStore)
	d := g.Device("till")
	d.Expect("put queue=orders body=pay 100 to Alice", "ok")
	d.Expect("put queue=stock body=intact", "ok")
	d.Expect("put queue=filler body="+numbered(0, 4000), "ok") // A tiny tree has no leaves.
	g.Stop()
	tree := flip(t, filepath.Join(g.Data, "store.db"), "100 to Alice")

	place := []string{tree, "page ", `messages of queue "orders"`}
	run(t, g, 1, "verify", append(place, "found damage in 1 place", "compact --salvage")...)
	run(t, g, 1, "backup copy", place...)
	run(t, g, 1, "compact", place...)
	if left, _ := filepath.Glob(filepath.Join(g.Dir, "copy*")); len(left) > 0 {
		t.Errorf("a failed backup left %s", left)
	}
	g.Start()
	wantEndAtGet(t, g, "orders", append(place, "restore a backup")...)

	run(t, g, 0, "compact --salvage", `queue "orders": 1 of 1 messages are lost`, "The damaged files are in")
	run(t, g, 0, "verify", "No damage")
	g.Start()
	d = g.Device("till")
	d.Expect("put queue=orders body=next", "ok")
	wantBodies(t, d.Drain("orders"), "next")
	wantBodies(t, d.Drain("stock"), "intact")
}

func TestFlippedBitInTheJournal(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, smallStore)
	d := g.Device("till")
	d.Expect("put queue=orders body=earlier", "ok")
	d.Expect("put queue=orders body=pay 100 to Alice", "ok")
	g.Kill()
	journal := flip(t, filepath.Join(g.Data, "journal.*"), "100 to Alice")

	run(t, g, 1, "serve", journal, "the sector at byte", "restore a backup")
	run(t, g, 0, "compact --salvage", journal)
	g.Start()
	wantBodies(t, g.Device("till").Drain("orders"), "earlier")
}

func TestSalvageBacksOutATransactionWithAHole(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, smallStore)
	d := g.Device("till")
	d.Expect("put queue=jobs body=job", "ok")
	d.Expect("get tx=T begin id=1 queue=jobs", "ok count=1")
	d.Expect("put tx=T id=2 queue=orders body=pay 100 to Alice", "ok")
	d.Expect("put tx=U begin id=1 queue=orders body=intact", "ok")
	d.Expect("put queue=files body=a long report"+numbered(0, 100<<10), "ok")
	d.Expect("put queue=files body=short", "ok")
	g.Stop()
	flip(t, filepath.Join(g.Data, "store.db"), "100 to Alice")
	flip(t, filepath.Join(g.Data, "store.db"), "a long report")

	run(t, g, 0, "compact --salvage", `transaction "T" of client "till"`, `queue "files": 1 of 2 messages are lost`)
	g.Start()
	d = g.Device("till")
	d.Expect("commit tx=T", "error state=backed_out")
	d.Expect("commit tx=U", "ok state=committed")
	wantBodies(t, d.Drain("jobs"), "job")
	wantBodies(t, d.Drain("orders"), "intact")
	wantBodies(t, d.Drain("files"), "short")
}

func connect(t *testing.T, url string) *pgx.Conn {
	conn, err := pgx.Connect(t.Context(), url)
	check(t, err)
	t.Cleanup(func() { conn.Close(t.Context()) })
	return conn
}

func TestFlippedBitInPostgres(t *testing.T) {
	t.Parallel()
	url := servertest.Database(t)
	g := gatewaytest.Start(t, "store: "+url+gatewaytest.Open)
	g.Device("till").Expect("put queue=orders body=pay 100 to Alice", "ok")
	g.Stop()
	_, err := connect(t, url).Exec(t.Context(), `update txgate.records
		set value = overlay(value placing '0' from position('100 to Alice' in value)) where position('100 to Alice' in value) > 0`)
	check(t, err)
	g.Start()
	wantEndAtGet(t, g, "orders", "damaged", `messages of queue "orders"`)
}

func TestSecondProcessIsRefused(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, smallStore)
	run(t, g, 0, "backup copy")
	second := gatewaytest.New(t, "data: "+g.Data+"\n"+smallStore)
	for _, command := range []string{"serve", "compact", "restore " + filepath.Join(g.Dir, "copy")} {
		run(t, second, 1, command, "in use by another txgate", g.Data)
	}
	g.Device("till").Expect("put queue=orders body=x", "ok")
}

func TestNewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		g := gatewaytest.Start(t, smallStore)
		g.Stop()
		// The header as docs/storage.md gives it.
		header := binary.LittleEndian.AppendUint32([]byte("txgate journal\n\x00"), 99)
		header = binary.LittleEndian.AppendUint32(header, crc32.Checksum(header, crc32.MakeTable(crc32.Castagnoli)))
		journal, err := os.OpenFile(filepath.Join(g.Data, "journal.0"), os.O_WRONLY, 0)
		check(t, err)
		defer journal.Close()
		_, err = journal.Write(header)
		check(t, err)
		for _, command := range []string{"serve", "verify", "compact --salvage"} {
			run(t, g, 1, command, "newer txgate", "format 99", "upgrade")
		}
	})
	t.Run("postgres", func(t *testing.T) {
		url := servertest.Database(t)
		g := gatewaytest.Start(t, "store: "+url+gatewaytest.Open)
		g.Stop()
		_, err := connect(t, url).Exec(t.Context(), `update txgate.format set version = 99`)
		check(t, err)
		run(t, g, 1, "serve", "newer txgate", "format 99", "upgrade")
	})
}
