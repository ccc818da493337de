package manager

import (
	"slices"

	"github.com/txgate/txgate/queueside"
)

// bundleBytes is where a bundle ends.
const bundleBytes = 16 << 10

// bundle is the claims that one group gave to one owner from one queue. They
// share a record, because the store's cost is per record and a busy consumer
// ends them together. If it ends only some, the others get a record each.
type bundle struct {
	claims          []*Claim
	bytes           int
	stored, unsaved bool
}

func claimKey(owner string, number uint64) string {
	return queueside.Numbered(queueside.SpaceClaim.Key(owner), number)
}

// encodeClaims makes a record, which is stored under the first claim's number.
func encodeClaims(claims ...*Claim) []byte {
	size := len(claims[0].Queue)
	for _, c := range claims {
		size += c.Message.EncodedSize()
	}
	e := make(queueside.Encoder, 0, size)
	e.Text(claims[0].Queue)
	for i, c := range claims {
		if i > 0 {
			e.Uint(c.Number)
		}
		e.Uint(c.seq)
		e.Uint(c.Note)
		e.Message(&c.Message)
	}
	return e
}

func (tx *Tx) decodeClaims(record queueside.Record) []*Claim {
	names, _ := queueside.KeyNames(record.Key, 1)
	d := queueside.NewDecoder(record.Value)
	queue, number := d.Text(), queueside.KeyNumber(record.Key)
	var claims []*Claim
	for {
		c := &Claim{Owner: names[0], Number: number, Queue: queue, seq: d.Uint(), Note: d.Uint()}
		d.Message(&c.Message)
		tx.Decoded(record.Key, d)
		if claims = append(claims, c); !d.More() {
			break
		}
		number = d.Uint()
	}
	if len(claims) > 1 {
		b := &bundle{claims: claims, stored: true}
		for _, c := range claims {
			c.bundle = b
		}
	}
	return claims
}

func (tx *Tx) createClaim(c *Claim, bundled bool) {
	if !bundled {
		tx.Create(claimKey(c.Owner, c.Number), encodeClaims(c))
		return
	}
	b := tx.filling[c.Owner]
	if b == nil || b.bytes >= bundleBytes || b.claims[0].Queue != c.Queue {
		b = &bundle{}
		tx.filling[c.Owner] = b
		tx.touchBundle(b)
	}
	size := c.Message.EncodedSize()
	c.bundle, b.claims, b.bytes = b, append(b.claims, c), b.bytes+size
	tx.written += size
}

func (tx *Tx) deleteClaim(c *Claim) {
	if c.ended = true; c.bundle == nil {
		tx.Delete(claimKey(c.Owner, c.Number))
	} else {
		tx.touchBundle(c.bundle)
	}
}

func (tx *Tx) touchBundle(b *bundle) {
	if !b.unsaved {
		b.unsaved = true
		tx.bundles = append(tx.bundles, b)
	}
}

func (tx *Tx) saveBundles() {
	if len(tx.bundles) > 0 {
		clear(tx.filling)
		tx.bundles = drain(&tx.bundles, tx.saveBundle)
	}
}

func (tx *Tx) saveBundle(b *bundle) {
	first := b.claims[0]
	b.claims, b.unsaved = slices.DeleteFunc(b.claims, func(c *Claim) bool { return c.ended }), false
	switch {
	case b.stored:
		tx.Delete(claimKey(first.Owner, first.Number))
		for _, c := range b.claims {
			c.bundle = nil
			tx.createClaim(c, false)
		}
	case len(b.claims) > 0:
		b.stored = true
		tx.Create(claimKey(first.Owner, b.claims[0].Number), encodeClaims(b.claims...))
	}
}

// SaveClaim stores a change to the claim's Note.
func (tx *Tx) SaveClaim(c *Claim) {
	if c.bundle == nil {
		tx.Set(claimKey(c.Owner, c.Number), encodeClaims(c))
	} else {
		tx.touchBundle(c.bundle)
	}
}

// FindClaim returns one claim of an owner whose claims are not bundled, or nil.
func (tx *Tx) FindClaim(owner string, number uint64) *Claim {
	key := claimKey(owner, number)
	if value := tx.Get(key); value != nil {
		return tx.decodeClaims(queueside.Record{Key: key, Value: value})[0]
	}
	return nil
}

// Claims returns an owner's claims, by number. They take the place of any that
// the caller had of that owner.
func (tx *Tx) Claims(owner string) (claims []*Claim) {
	tx.eachClaim(owner+"\x00", func(c *Claim) { claims = append(claims, c) })
	return claims
}

// eachClaim visits the claims of every owner whose name begins with prefix.
func (tx *Tx) eachClaim(prefix string, visit func(*Claim)) {
	tx.saveBundles()
	tx.Each(queueside.Prefix(queueside.SpaceClaim.Key()+prefix), func(record queueside.Record) {
		for _, c := range tx.decodeClaims(record) {
			visit(c)
		}
	})
}
