package soap

import (
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

// keepReply stores a result, to be repeated if its response is lost. It is kept
// as a message's body, which the manager cuts up if it is long.
func keepReply(tx *manager.Tx, key, user string, result *Result) (size int64) {
	e := soap.Envelope{Version: soap.SOAP12, Addressing: soap.Addressing10, Action: result.Action, Headers: result.Headers, Body: result.Body}
	if f := result.Fault; f != nil {
		e.Body, e.Headers = f.Element(soap.SOAP12), append(f.Headers, result.Headers...)
	}
	msg := queueside.Message{From: user, Body: e.Bytes()}
	// Taken out of that envelope, they enter the response's without being copied.
	for _, part := range append(e.Headers, e.Body) {
		if part != nil {
			part.Parent().RemoveChild(part)
		}
	}
	tx.Retain(&msg)
	value := make(queueside.Encoder, 0, msg.EncodedSize())
	value.Message(&msg)
	tx.Set(key, value)
	use(tx, user, replies, msg.Size())
	return msg.Size()
}

func loadReply(tx *manager.Tx, key string) (msg queueside.Message, found bool) {
	value := tx.Get(key)
	if value != nil {
		d := queueside.NewDecoder(value)
		d.Message(&msg)
		tx.Decoded(key, d)
	}
	return msg, value != nil
}

// repeatReply returns a result that was kept, or else the zero one.
func repeatReply(tx *manager.Tx, key string) Result {
	msg, found := loadReply(tx, key)
	if !found {
		return Result{}
	}
	e, fault := soap.Parse(tx.ReadBody(&msg, 0, int(msg.Size())), soap.MediaType{})
	if fault != nil {
		return Result{Fault: soap.Invalid("The request was served before, and its reply cannot be repeated: %s", fault.Reason)}
	}
	return Result{Action: e.Action, Headers: e.Headers, Body: e.Body, Fault: soap.ReadFault(e.Body)}
}

func dropReply(tx *manager.Tx, key string) (size int64) {
	msg, found := loadReply(tx, key)
	if found {
		tx.Release(&msg)
		tx.Delete(key)
		use(tx, msg.From, replies, -msg.Size())
	}
	return msg.Size()
}
