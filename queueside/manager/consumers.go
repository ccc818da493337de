package manager

import "container/list"

// Consumer waits for a queue's messages. It must be comparable.
type Consumer interface {
	// Offer claims at most one message, and reports whether it did. One that
	// declines for want of room calls Tx.Stir when it has room again.
	Offer(tx *Tx) bool
}

// consumers take turns at one queue.
type consumers struct {
	queue   string
	turns   list.List
	places  map[Consumer]*list.Element
	stirred bool
}

// Watch offers a queue's messages to a consumer, at the end of each group that
// may have brought some, starting with this one.
func (tx *Tx) Watch(queue string, c Consumer) {
	all := tx.consumers[queue]
	if all == nil {
		all = &consumers{queue: queue, places: map[Consumer]*list.Element{}}
		tx.consumers[queue] = all
	}
	if all.places[c] == nil {
		all.places[c] = all.turns.PushBack(c)
	}
	tx.Stir(queue)
}

// Unwatch ends a Watch, if there is one.
func (tx *Tx) Unwatch(queue string, c Consumer) {
	all := tx.consumers[queue]
	if all == nil || all.places[c] == nil {
		return
	}
	all.turns.Remove(all.places[c])
	if delete(all.places, c); len(all.places) == 0 {
		delete(tx.consumers, queue)
	}
}

// Consumers counts those that watch a queue on this gateway.
func (tx *Tx) Consumers(queue string) int {
	if all := tx.consumers[queue]; all != nil {
		return len(all.places)
	}
	return 0
}

// Stir has a queue's messages offered again at the end of the group.
func (tx *Tx) Stir(queue string) {
	if all := tx.consumers[queue]; all != nil && !all.stirred {
		all.stirred = true
		tx.stirred = append(tx.stirred, all)
	}
}

// dispatch offers messages until nobody takes one. Once the group is large, the
// queues still stirred wait for the next.
func (tx *Tx) dispatch() {
	// More than the jobs may put, or consumers could never catch up with them.
	limit := tx.written + 2*tx.groupBytes
	for len(tx.stirred) > 0 && tx.written < limit {
		all := tx.stirred[0]
		tx.stirred[0] = nil
		tx.stirred = tx.stirred[1:]
		all.stirred = false
		if !tx.offerTo(all, limit) {
			tx.Stir(all.queue)
		}
	}
}

// offerTo asks each consumer once, and then only those that took a message.
func (tx *Tx) offerTo(all *consumers, limit int) (finished bool) {
	var hungry []Consumer
	for unasked := len(all.places); unasked > 0 || len(hungry) > 0; unasked-- {
		if len(all.places) == 0 || tx.queue(all.queue).Ready == 0 {
			return true
		}
		if tx.written >= limit {
			return false
		}
		place := all.turns.Front()
		if unasked <= 0 {
			place, hungry = all.places[hungry[0]], hungry[1:]
		}
		if place == nil {
			continue
		}
		all.turns.MoveToBack(place)
		if c, _ := place.Value.(Consumer); c.Offer(tx) {
			hungry = append(hungry, c)
		}
	}
	return true
}
