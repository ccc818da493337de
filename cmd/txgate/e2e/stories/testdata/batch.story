# A batch is a whole transaction in one publish.
> batch id=b17
| put queue=orders body=one-coffee
| put queue=stock len=5
| beans
| multicast queues=orders,stock len=3
| a<00>b
< ok op=batch id=b17 state=committed count=3
> {"op":"batch","id":"b17","ops":[{"op":"put","queue":"orders","body":"one-coffee"},
|  {"op":"put","queue":"stock","body":"beans"},{"op":"multicast","queues":["orders","stock"],"body":"a\u0000b"}]}
< {"status":"ok","op":"batch","state":"committed","duplicate":true}
>/batch/id=b18 put queue=orders body=tea
< ok id=b18 state=committed count=1

> batch id=b19
| put queue=orders body=never
| publish topic=/happy/christmas/secret body=never
< error op=batch id=b19 at=2 code=SECURITY_ERROR_PUBLISH_NOT_ALLOWED
> batch id=b19
| put queue=orders body=never
| put queue=orders body=never
| put queue=stock len=99
| short
< error at=3 code=BAD_COMMAND
> batch id=b19
| put queue=orders body=mended
< ok state=committed
> batch id=b19
| put queue=orders body=other
< error code=ID_REUSED

holds orders one-coffee a<00>b tea mended
holds stock beans a<00>b
