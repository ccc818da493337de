"""Uses the gateway through its WSDL alone. Arguments: the WSDL's URL and a port's name."""
import sys
from datetime import timedelta

from lxml import etree
from zeep import Client
from zeep.exceptions import Fault
from zeep.wsse.username import UsernameToken

NQ = "{urn:txgate:queuing:1}"
client = Client(sys.argv[1], wsse=UsernameToken("bob", "hunter2"))
client.transport.session.trust_env = False
service = client.bind("Queuing", sys.argv[2])
session = "urn:example:" + sys.argv[2]


def headers(queue="q", **others):
    built = etree.Element("headers")
    for name, value in dict(QueueName=queue, **others).items():
        element = client.get_element(NQ + name)
        element.render(built, element(**value) if isinstance(value, dict) else value)
    return list(built)


def enqueue(body, soap_headers):
    wrapped = {"_value_1": body, "ContentType": "text/xml"}
    service.EnqueueMessage(ApplicationMessage={"WrappedXmlBase64": wrapped}, _soapheaders=soap_headers)


queue = {"QueueName": "q"}
enqueue(b"<order>\xff\r\n</order>", headers(Sequence={"Identifier": session, "Ordered": True}))
print("detached at", service.Detach(Identifier=session, _soapheaders=queue).MessageNumber)
enqueue(b"<total/>", headers(Sequence={"Identifier": session, "Ordered": True, "LastMessage": {}}))

listener = service.Listen(_soapheaders=queue)
context = service.Accept(Identifier=listener, MaxTime=timedelta(seconds=30), _soapheaders=queue)
service.Release(EnumerationContext=context)
context = service.Accept(Identifier=listener, _soapheaders=queue)
while context:
    reply = service.Pull(EnumerationContext=context, MaxTime=timedelta(0))
    for item in reply.Items.ApplicationMessage:
        print(item.From, item.WrappedXmlBase64.ContentType, item.WrappedXmlBase64._value_1)
    context = reply.EnumerationContext

try:
    enqueue(b"x", {"QueueName": "private"})
except Fault as fault:
    print((fault.subcodes[0].localname if fault.subcodes else fault.code).removeprefix("nq:"))
enqueue(b"for a device", queue)
