package queueside

// RemoteQueue names the internal queue where committed messages wait for a
// remote, a queue manager that txgate does not own. Each names its destination
// in Extra.To or Topic. One transaction's messages are adjacent, and all but the
// last have Extra.More. The last has Extra.Verdict if a device awaits the answer.
func RemoteQueue(remote string) string { return "$remote/" + remote }

// SentQueue names the internal queue that keeps a copy of each message that a
// remote has taken, while a later acknowledgement of it is awaited.
func SentQueue(remote string) string { return "$remote-sent/" + remote }

// Destination is a queue or a topic of a remote.
type Destination struct{ Queue, Topic string }

// Login is a user's credentials, for a remote that decides rights itself. The
// password is only ever held in memory.
type Login struct{ User, Password string }
