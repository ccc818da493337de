package load

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLedgerCatchesEachKindOfFault(t *testing.T) {
	for want, spoil := range map[string]func(bodies []string) []string{
		"":                                 func(b []string) []string { return b },
		"message 1 of client 0 is missing": func(b []string) []string { return []string{b[0], b[2]} },
		"came back twice":                  func(b []string) []string { return append(b, b[1]) },
		"altered":                          func(b []string) []string { return []string{b[0], b[1], b[2][:31] + "!"} },
		"altered: \"0\"":                   func(b []string) []string { return append(b, "0") },
		"never sent":                       func(b []string) []string { return append(b, b[0][:15]+"9"+b[0][16:]) },
	} {
		ledger := NewLedger(32)
		source := ledger.NewSource()
		var bodies []string
		for range 3 {
			bodies = append(bodies, string(source.AppendBody(nil)))
		}
		for _, body := range spoil(bodies) {
			ledger.Saw([]byte(body))
		}
		_, err := ledger.Settle(t.Context(), time.Millisecond)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// script is a client that notes its calls, and gives each Await to a function.
type script struct {
	calls string
	await func() error
}

func (s *script) Send() error  { s.calls += "s"; return nil }
func (s *script) Await() error { s.calls += "a"; return s.await() }
func (s *script) Close() error { s.calls += "c"; return nil }

func (s *script) connect(context.Context) (Client, error) { return s, nil }

func TestDriveKeepsItsWindowFullAndAwaitsEverything(t *testing.T) {
	client := &script{await: func() error { return nil }}
	if _, err := Drive(t.Context(), Plan{Clients: 1, Window: 3, Each: 5}, client.connect); err != nil || client.calls != "sssasasaaac" {
		t.Errorf("got %s, %v", client.calls, err)
	}
	refused := errors.New("refused")
	client.await = func() error { return refused }
	if _, err := Drive(t.Context(), Plan{Clients: 1, Each: 5}, client.connect); !errors.Is(err, refused) {
		t.Errorf("got %v", err)
	}
}

func TestAStallCountsAgainstEveryPacedOperationThatItDelays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// One operation of 100 takes 700 ms, so 69 more start late.
		client := new(script)
		client.await = func() error {
			if client.calls == "sa" {
				time.Sleep(700 * time.Millisecond)
			}
			return nil
		}
		result, err := Drive(t.Context(), Plan{Clients: 1, Pace: 100, Length: time.Second}, client.connect)
		if err != nil || result.Rate != 100 || result.P50.Round(10*time.Millisecond) != 200*time.Millisecond {
			t.Errorf("got %+v, %v", result, err)
		}
	})
}
