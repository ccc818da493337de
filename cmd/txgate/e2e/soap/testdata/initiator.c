// Sends base64 payloads on one reliable sequence, with gSOAP's WS-RM plugin, and
// prints what is acknowledged. Arguments: the URL, a queue and the payloads.
#include "soapH.h"
#include "wsrm.nsmap"
#include "wsaapi.h"
#include "wsrmapi.h"

static const char action[] = "urn:txgate:queuing:1/EnqueueMessage";

static void check(struct soap *soap, const char *step, int error) {
	if (error && error != 202) {
		fprintf(stderr, "%s: ", step);
		soap_print_fault(soap, stderr);
		exit(1);
	}
	soap->error = SOAP_OK;
}

// The stock one-way receive ignores headers.
static int receive_acknowledgement(struct soap *soap) {
	struct __wsrm__SequenceAcknowledgement empty;
	return soap_recv___wsrm__SequenceAcknowledgement(soap, &empty);
}

int main(int argc, char **argv) {
	struct soap *soap = soap_new();
	soap_wsrm_sequence_handle sequence;
	soap_register_plugin(soap, soap_wsa);
	soap_register_plugin(soap, soap_wsrm);
	check(soap, "create", soap_wsrm_create(soap, argv[1], NULL, 600000, NULL, &sequence));
	printf("created in SOAP 1.%d\n", soap->version);

	for (int i = 3; i < argc; i++) {
		struct nq__ApplicationMessage message = {{argv[i], "text/xml"}};
		check(soap, "request", soap_wsrm_request_acks(soap, sequence, NULL, action));
		soap->header->nq__QueueName = argv[2];
		check(soap, "send", soap_send_nq__EnqueueMessage(soap, soap_wsrm_to(sequence), action, message));
		if (i == 4) {
			// Its acknowledgement goes unread, so the plugin sends it again.
			check(soap, "ignore", soap_recv_empty_response(soap));
			check(soap, "resend", soap_wsrm_resend(soap, sequence, 0, 0));
			continue;
		}
		check(soap, "receive", receive_acknowledgement(soap));
		struct _wsrm__SequenceAcknowledgement *ack = soap->header->wsrm__SequenceAcknowledgement;
		printf("%d-%d\n", (int)ack->AcknowledgementRange->Lower, (int)ack->AcknowledgementRange->Upper);
	}

	check(soap, "close", soap_wsrm_close(soap, sequence, NULL));
	check(soap, "terminate", soap_wsrm_terminate(soap, sequence, NULL));
	puts("terminated");
	return 0;
}
