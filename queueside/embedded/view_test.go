package embedded

import (
	"fmt"
	"testing"

	"github.com/txgate/txgate/queueside"
)

func TestScanStopsAtItsLimitAmongReplacedRecords(t *testing.T) {
	s := mustOpen(t, t.TempDir(), small)
	must(t, group(s, func() {
		for n := range 100 {
			s.Set(fmt.Sprintf("k%03d", n), []byte("saved"))
		}
	}))
	must(t, checkpointNow(s))
	v, err := s.tree.view()
	must(t, err)
	defer v.close()

	visited := 0
	_, err = v.scan(queueside.Prefix("k").First(2), func(string) ([]byte, bool) {
		visited++
		return []byte("newer"), true
	})
	if must(t, err); visited != 2 {
		t.Errorf("a scan for 2 records looked at %d", visited)
	}
}
