// The input of soapcpp2, after an import of wsrm.h or wsrm5.h.

//gsoap nq schema namespace: urn:txgate:queuing:1
//gsoap nq schema form: qualified

struct nq__Wrapped { char *__item; @char *nq__ContentType; };
struct nq__ApplicationMessage { struct nq__Wrapped WrappedXmlBase64; };

mutable struct SOAP_ENV__Header { char *nq__QueueName; };

//gsoap nq service method-action: EnqueueMessage urn:txgate:queuing:1/EnqueueMessage
int nq__EnqueueMessage(struct nq__ApplicationMessage ApplicationMessage, void);
