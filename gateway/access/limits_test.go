package access

import (
	"context"
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/txgate/txgate/configs"
)

func TestGuessesAreForgottenAfterAMinute(t *testing.T) {
	m, start := newLoginMemory(), time.Now()
	admit := func(password string, after time.Duration) bool {
		return m.admit(m.attempt(netip.Addr{}, "al", password, configs.Hash{}), 1, start.Add(after))
	}
	if !admit("1", 0) || admit("2", 59*time.Second) || !admit("2", time.Minute) {
		t.Error("want one guess in each minute")
	}
}

func TestAFloodFromOneNetworkDelaysOthersLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		line, flooder := newHashLine(), netip.MustParseAddr("192.0.2.1")
		flood, stop := context.WithCancel(t.Context())
		const hashTime = time.Second
		for range 1000 {
			go func() {
				if leave, err := line.enter(flood, flooder); err == nil {
					time.Sleep(hashTime)
					leave()
				}
			}()
		}
		synctest.Wait()
		start := time.Now()
		leave, err := line.enter(t.Context(), flooder.Next())
		if err != nil || time.Since(start) > hashTime {
			t.Fatalf("waited %v: %v", time.Since(start), err)
		}
		leave()
		stop()
		time.Sleep(2 * hashTime)
		synctest.Wait()
		if line.waiting != 0 || len(line.networks) != 0 {
			t.Errorf("%d logins of %d networks are left", line.waiting, len(line.networks))
		}
	})
}

func TestAFullLineIsBusy(t *testing.T) {
	line, from := newHashLine(), netip.MustParseAddr("192.0.2.1")
	for range maxWaitingPerNetwork {
		line.join(from)
	}
	if _, err := line.enter(t.Context(), from); !errors.Is(err, ErrBusy) {
		t.Errorf("a network over its share gets %v", err)
	}
	for from = from.Next(); line.join(from) != nil; from = from.Next() {
		if line.waiting > maxWaiting {
			t.Fatal("the line has no end")
		}
	}
	if line.waiting != maxWaiting {
		t.Errorf("the line ended at %d", line.waiting)
	}
}
