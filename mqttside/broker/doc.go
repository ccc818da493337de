// Package broker is the embedded MQTT broker, for versions 3.1, 3.1.1 and 5.
//
// Each connection has one goroutine, its reader, which decodes packets, prepares
// them and submits them as jobs. Sessions, subscriptions, windows and packet ids
// belong to the queue manager's writer, and so need no locks. What a job sends
// is held until its group is durable, and then goes to the connection's outbox.
//
// mochi-mqtt decodes and encodes packets and matches wildcards. Its server loop
// is not used, because that acknowledges and queues messages in memory.
package broker
