package managertest

import (
	"bytes"
	"time"

	"github.com/txgate/txgate/queueside/embedded"
)

// Crash starts another manager on what this one has committed, with no clean
// stop. Meanwhile some time goes by, and the time of day jumps.
func (r *Rig) Crash(down, jump time.Duration) {
	var backup bytes.Buffer
	_, err := embedded.Backup(r.dir, &backup, nil)
	r.check(err)
	r.check(r.Close())
	r.dir = r.t.TempDir()
	_, err = embedded.Restore(r.dir, &backup, nil)
	r.check(err)
	r.clock.move(down+jump, down)
	r.start()
}
