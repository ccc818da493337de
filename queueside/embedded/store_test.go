package embedded

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestStore(t *testing.T) {
	// The smallest store ends a generation every few groups.
	for name, maxSize := range map[string]int64{"Default": 0, "Smallest": MinSize} {
		t.Run(name, func(t *testing.T) {
			storetest.Run(t, func(t *testing.T) storetest.Opener {
				dir := t.TempDir()
				return func() (queueside.Store, error) { return Open(dir, Options{MaxSize: maxSize}) }
			})
		})
	}
}
