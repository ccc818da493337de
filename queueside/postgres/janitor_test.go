package postgres

import (
	"bytes"
	"strconv"
	"testing"

	"github.com/txgate/txgate/queueside/servertest"
)

func TestSteadyTrafficDoesNotGrowTheTables(t *testing.T) {
	t.Parallel()
	// A server of its own, since any open transaction holds a vacuum back.
	d := connect(t, servertest.NewPostgres(t, "fsync=off", "autovacuum=off").URL("postgres"))
	s := open(t, d.url)
	s.stop() // The test sets the janitor's pace.
	s.background.Wait()
	value := bytes.Repeat([]byte("v"), vacuumBytes/keptRows+1)
	var sizes []int64
	for group := range (keptPasses + 3) * keptRows {
		begin(t, s)
		s.Create(strconv.Itoa(group), value)
		s.Delete(strconv.Itoa(group - 10))
		must(t, s.Commit())
		if group%keptRows == keptRows-1 {
			must(t, s.janitor.tidy(t.Context()))
			sizes = append(sizes, d.number(`select pg_total_relation_size('txgate.records') + pg_total_relation_size('txgate.log')`))
		}
	}
	if last := len(sizes) - 1; sizes[last] > sizes[last-2]*11/10 {
		t.Errorf("the tables grew: %d", sizes)
	}
	if rows := d.number(`select count(*) from txgate.log`); rows > (keptPasses+1)*keptRows {
		t.Errorf("the log has %d rows", rows)
	}
}
