// Package queueside is the vocabulary of the queue manager: messages, refusals,
// record keys, and the Store interface that everything durable is written on.
//
// It imports nothing else of txgate, so that the client library can share it.
package queueside
