// Package postgres is the store that several gateways share, and the SQL
// functions by which back ends use its queues.
//
// Records lie in one table. One advisory lock admits one gateway at a time, and
// each group that writes adds a row to a log, from which the others learn what to
// drop from their caches. That row also settles a commit whose answer was lost.
//
// Round trips are the cost. With peers a group takes one to begin and one to
// commit. A gateway that is alone keeps the lock, and then needs only the second,
// or none if the group wrote nothing.
package postgres
