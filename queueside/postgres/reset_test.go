package postgres

import (
	"errors"
	"testing"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

func TestAGatewayHasItsRolesBackAsSoonAsItRejoins(t *testing.T) {
	t.Parallel()
	s, proxy := newDatabase(t).behindProxy()
	config, err := configs.Parse([]byte("queues: {q: {}}"), t.TempDir())
	must(t, err)
	m := manager.New(s, manager.Options{Config: config})
	must(t, m.Start())
	defer m.Close()
	var leads bool
	lead := func(tx *manager.Tx) {
		tx.Set("k", nil)
		leads = tx.Lead("role")
	}
	must(t, m.Do(t.Context(), lead))
	proxy.Down()
	if err := m.Do(t.Context(), lead); !errors.Is(err, queueside.ErrUnavailable) {
		t.Fatalf("with no database: %v", err)
	}
	proxy.Restore()
	// The first may share a group that began before the link was back.
	if m.Do(t.Context(), lead) != nil {
		must(t, m.Do(t.Context(), lead))
	}
	if !leads {
		t.Error("it waits for its own former lease")
	}
}
