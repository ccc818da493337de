package manager

import "github.com/txgate/txgate/queueside"

// Yield gives up a role that Lead gave this gateway, so that any may take it.
func (tx *Tx) Yield(role string) { tx.Delete(queueside.SpaceLeader.Key(role)) }
