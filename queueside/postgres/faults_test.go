package postgres

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/servertest"
)

const mark = "cut here"

// counted writes a group that leaves a row in the table runs each time it commits.
func counted(s *Store, value string) error {
	s.Set("k", []byte(value))
	s.also(`insert into runs values (1)`)
	return s.Commit()
}

func (d *database) wantRuns(want int64) {
	d.t.Helper()
	if got := d.number(`with gone as (delete from runs returning n) select count(*) from gone`); got != want {
		d.t.Errorf("the group was committed %d times, want %d", got, want)
	}
}

func (d *database) lockIsAwaited() bool {
	return d.number(`select count(*) from pg_locks l join pg_database d on d.oid = l.database
		where datname = current_database() and not granted and classid = `+lockClass) > 0
}

func TestACommitCutAtAnyStepHappensOnce(t *testing.T) {
	t.Parallel()
	padding := strings.Repeat("x", 1<<20)
	steps := []struct {
		name, value, pattern string
		way                  servertest.Direction
		delivered            bool
	}{
		{"the request is lost", mark, mark, servertest.ToServer, false},
		{"half of the request arrives", padding + mark + padding, mark, servertest.ToServer, true},
		{"the request arrives", mark, mark, servertest.ToServer, true},
		{"the answer is lost", "a", "COMMIT", servertest.ToClient, false},
		{"the answer arrives", "b", "COMMIT", servertest.ToClient, true},
	}
	for _, peer := range []bool{false, true} {
		d := newDatabase(t)
		d.exec(`create table runs (n integer)`)
		s, proxy := d.behindProxy()
		for _, step := range steps {
			if peer {
				s.listener.sawPeer() // It then gives the lock up with each commit.
			}
			begin(t, s)
			arm := proxy.CutBefore
			if step.delivered {
				arm = proxy.CutAfter
			}
			cut := arm(step.way, step.pattern)
			if err := counted(s, step.value); err != nil {
				t.Fatalf("%s: %v", step.name, err)
			}
			<-cut
			d.wantRuns(1)
			if d.number(`select count(*) from txgate.records where value = $1`, []byte(step.value)) != 1 {
				t.Errorf("%s: the value is not stored", step.name)
			}
		}
	}
}

func TestACommitThatIsStillRunningIsWaitedFor(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	// Pgx cancels what it leaves behind, which a commit that is syncing ignores.
	d.exec(`create function dawdle() returns boolean language plpgsql as $$ begin
			loop begin perform pg_advisory_xact_lock(7); return true; exception when query_canceled then end; end loop;
		end $$;
		create table runs (n integer check (dawdle()))`)
	s, proxy := d.behindProxy()
	begin(t, s)
	must(t, counted(s, "first"))
	d.wantRuns(1)

	d.exec(`select pg_advisory_lock(7)`)
	begin(t, s)
	cut := proxy.CutAfter(servertest.ToServer, mark)
	result := make(chan error, 1)
	go func() { result <- counted(s, mark) }()
	<-cut
	for !d.lockIsAwaited() {
		select {
		case err := <-result:
			t.Fatalf("it answered %v while its commit was running", err)
		case <-time.After(5 * time.Millisecond):
		}
	}
	d.exec(`select pg_advisory_unlock(7)`)
	must(t, <-result)
	d.wantRuns(1)
}

func TestALostAnswerIsResolvedAfterAPeerHasWritten(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	s, proxy := d.behindProxy()
	for _, arrived := range []bool{true, false} {
		key, arm := "lost", proxy.CutBefore
		if arrived {
			key, arm = "arrived", proxy.CutAfter
		}
		write(t, s, "k", "This prepares the statements.")

		// A peer waits for the lock, and so gets it first.
		begin(t, s)
		peer := open(t, d.url)
		written := make(chan error, 1)
		go func() {
			_, _ = peer.Begin()
			peer.Set("peer", []byte(key))
			written <- errors.Join(peer.Commit(), peer.Close())
		}()
		for !d.lockIsAwaited() {
			time.Sleep(time.Millisecond)
		}
		arm(servertest.ToServer, mark)
		s.Set(key, []byte(mark))
		err := s.Commit()
		must(t, <-written)

		stored := d.number(`select count(*) from txgate.records where key = $1`, []byte(key)) == 1
		if stored != (err == nil) || arrived && !stored || err != nil && !errors.Is(err, errOvertaken) {
			t.Errorf("%s: the commit says %v, and stored is %v", key, err, stored)
		}
		begin(t, s)
		if value, err := s.Get("peer"); string(value) != key {
			t.Errorf("the peer's write reads %q, %v", value, err)
		}
		must(t, s.Commit())
	}
}

func TestAnAnswerThatCannotBeHadIsUnknown(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	s, proxy := d.behindProxy()
	write(t, s, "k", "old")
	begin(t, s)
	proxy.Stall(servertest.ToClient)
	s.Set("k", []byte("new"))
	result := make(chan error, 1)
	go func() { result <- s.Commit() }()
	for d.number(`select count(*) from txgate.records where value = 'new'`) == 0 {
		time.Sleep(time.Millisecond)
	}
	proxy.Down()
	if err := <-result; !errors.Is(err, queueside.ErrUnavailable) {
		t.Fatalf("got %v", err)
	}
	proxy.Restore()
	changes, err := s.Begin()
	must(t, err)
	if value, err := s.Get("k"); string(value) != "new" || !changes.Unknown {
		t.Errorf("it reads %q, %v, after %+v", value, err, changes)
	}
}

func TestAChangedRecordIsReportedAsDamage(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	s := open(t, d.url)
	write(t, s, queueside.SpaceQueue.Key("orders"), "value")
	s.Close()
	d.exec(`update txgate.records set value = 'valuf'`)
	s = open(t, d.url)
	begin(t, s)
	if value, err := s.Get(queueside.SpaceQueue.Key("orders")); value != nil || !errors.Is(err, queueside.ErrDamaged) || !strings.Contains(err.Error(), `queue "orders"`) {
		t.Errorf("got %q, %v", value, err)
	}
}

func TestAGatewayThatFreezesWithTheLockLosesItAndItsGroup(t *testing.T) {
	t.Parallel()
	d := newDatabase(t)
	frozen := open(t, d.url)
	begin(t, frozen)
	frozen.Set("k", []byte("stale"))
	peer := open(t, d.url)
	write(t, peer, "k", "peer")
	peer.Close()
	if err := frozen.Commit(); !errors.Is(err, errOvertaken) || !errors.Is(err, queueside.ErrUnavailable) {
		t.Errorf("its commit says %v", err)
	}
	begin(t, frozen)
	if value, err := frozen.Get("k"); string(value) != "peer" {
		t.Errorf("it reads %q, %v", value, err)
	}
}
