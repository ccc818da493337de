package queueside

import "fmt"

// Code says why a command was refused. Devices depend on these names.
type Code string

// The codes of the device protocol.
const (
	BadCommand        Code = "BAD_COMMAND"
	TooLarge          Code = "TOO_LARGE"
	LimitExceeded     Code = "LIMIT_EXCEEDED"
	NoSuchQueue       Code = "NO_SUCH_QUEUE"
	NoSuchGroup       Code = "NO_SUCH_GROUP"
	NoSuchService     Code = "NO_SUCH_SERVICE"
	QueueFull         Code = "QUEUE_FULL"
	StoreFull         Code = "STORE_FULL"
	Unavailable       Code = "UNAVAILABLE"
	Unsupported       Code = "UNSUPPORTED"
	TxUnknown         Code = "TX_UNKNOWN"
	TxFinished        Code = "TX_FINISHED"
	TxFailed          Code = "TX_FAILED"
	CountMismatch     Code = "COUNT_MISMATCH"
	IDReused          Code = "ID_REUSED"
	FragmentMissing   Code = "FRAGMENT_MISSING"
	ChecksumMismatch  Code = "CHECKSUM_MISMATCH"
	NotAuthenticated  Code = "SECURITY_ERROR_NOT_AUTHENTICATED"
	PutNotAllowed     Code = "SECURITY_ERROR_PUT_NOT_ALLOWED"
	PublishNotAllowed Code = "SECURITY_ERROR_PUBLISH_NOT_ALLOWED"
	GetNotAllowed     Code = "SECURITY_ERROR_GET_NOT_ALLOWED"
	CallNotAllowed    Code = "SECURITY_ERROR_CALL_NOT_ALLOWED"
)

// Refusal is a definite no: nothing was done.
type Refusal struct {
	Code Code
	// Reason is a sentence that names the cause and then the remedy. Small
	// devices get it cut to fit, so the cause comes first.
	Reason string
}

// Refuse makes a refusal.
func Refuse(code Code, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Reason: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return string(r.Code) + ": " + r.Reason }

// State is where a transaction or a fragmented message stands.
type State string

// The states of the device protocol.
const (
	Open       State = "open"
	Assembling State = "assembling"
	Pending    State = "pending"
	Committed  State = "committed"
	BackedOut  State = "backed_out"
)
