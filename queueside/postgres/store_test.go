package postgres

import (
	"testing"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/servertest"
	"github.com/txgate/txgate/queueside/storetest"
)

func TestStoreSuite(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		url := servertest.Database(t)
		return func() (queueside.Store, error) { return Open(t.Context(), url, Options{}) }
	})
}
