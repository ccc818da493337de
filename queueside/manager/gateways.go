package manager

import (
	"slices"
	"strings"

	"github.com/txgate/txgate/queueside"
)

// missedBeats is how many of its own beats a gateway waits for a peer's. It
// counts beats, not time, so that a stall of the store condemns nobody.
const missedBeats = 5

// peer is another gateway's lease as last seen.
type peer struct{ beat, changedAt uint64 }

func leaseKey(gateway string) string { return queueside.SpaceGateway.Key(gateway) }

// Gateway is the id of this run of this gateway. It changes at a reset.
func (tx *Tx) Gateway() string { return tx.gateway }

// Alive reports whether a gateway still holds its lease.
func (tx *Tx) Alive(gateway string) bool {
	return gateway == tx.gateway || tx.Get(leaseKey(gateway)) != nil
}

// LiveOwner makes the name of an owner of claims that ends with this gateway:
// once that is gone, its claims are returned and its sessions released.
func (tx *Tx) LiveOwner(name string) string { return liveOwners(tx.gateway) + name }

const liveMark = "@"

func liveOwners(gateway string) string { return liveMark + gateway + "/" }

func isLive(owner string) bool { return strings.HasPrefix(owner, liveMark) }

// Lead reports whether this gateway has a role that only one may have, and
// takes the role if no living gateway has it. It is kept until a reset.
func (tx *Tx) Lead(role string) bool {
	key := queueside.SpaceLeader.Key(role)
	if leader := string(tx.Get(key)); leader != "" && tx.Alive(leader) {
		return leader == tx.gateway
	}
	tx.Set(key, []byte(tx.gateway))
	return true
}

func (tx *Tx) join() {
	tx.gateway = queueside.NewID().String()
	tx.renewLease()
	if tx.former != "" && tx.Alive(tx.former) {
		tx.writeLease(tx.former, 0) // Its claims and roles need not wait for missed beats.
	}
	for _, hook := range tx.m.hooks.start {
		hook(tx)
	}
}

func (tx *Tx) renewLease() {
	tx.beats++
	tx.writeLease(tx.gateway, tx.beats)
}

// resign lets a peer take over at once. Beat zero is never a living one.
func (tx *Tx) resign() {
	tx.writeLease(tx.gateway, 0)
	tx.saveClock()
	tx.nextTick = never
}

func (tx *Tx) writeLease(gateway string, beat uint64) {
	var e queueside.Encoder
	e.Uint(beat)
	tx.Set(leaseKey(gateway), e)
}

// evicted reports whether a peer has ended this gateway's lease.
func (tx *Tx) evicted(changed []string) bool {
	return len(changed) > 0 && slices.Contains(changed, leaseKey(tx.gateway)) && tx.Get(leaseKey(tx.gateway)) == nil
}

// beat renews this gateway's lease and clears up after those that have stopped.
func (tx *Tx) beat() {
	shared := tx.m.Shared()
	if shared {
		tx.renewLease()
	}
	seen := map[string]*peer{}
	for _, lease := range tx.Scan(queueside.Prefix(queueside.SpaceGateway.Key())) {
		names, _ := queueside.KeyNames(lease.Key, 1)
		gateway, beat := names[0], queueside.NewDecoder(lease.Value).Uint()
		if gateway == tx.gateway {
			continue
		}
		p := tx.peers[gateway]
		if p == nil || p.beat != beat {
			p = &peer{beat: beat, changedAt: tx.beats}
		}
		if !shared || beat == 0 || tx.beats-p.changedAt >= missedBeats {
			tx.bury(gateway)
		} else {
			seen[gateway] = p
		}
	}
	tx.peers = seen
}

func (tx *Tx) bury(gateway string) {
	tx.Delete(leaseKey(gateway))
	for _, hook := range tx.m.hooks.gone {
		hook(tx, gateway)
	}
	tx.abandon(liveOwners(gateway))
}
