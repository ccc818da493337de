// Package transfer hands messages to another txgate, directly or through
// forwarders. It has the messages of that protocol, the forwarder's drivers, and
// the acknowledgements' way back. The receiving side is gateway/soap/transfer.
//
// A lane's attempt is cut into parcels, each the payload of one TransferMessage.
// The receiver remembers how far it has got in each lane's stream of attempts,
// and skips what lies before that. So a parcel may come twice, or be cut
// differently the second time, and a broken link costs at most one parcel.
package transfer

import "github.com/txgate/txgate/queueside/soap"

const (
	nq = soap.Queuing
	rm = soap.RM11
)

// The actions. The last three are txgate's own.
var (
	TransferAction        = nq.Action("TransferMessage")
	CancelAction          = nq.Action("CancelTransfer")
	ForwardAction         = nq.Action("ForwardMessage")
	AcknowledgementAction = nq.Action("Acknowledgement")
	BundleAction          = nq.Action("ForwardBundle")
	CheckAction           = nq.Action("CheckTransfer")
	CollectAction         = nq.Action("Collect")
)
