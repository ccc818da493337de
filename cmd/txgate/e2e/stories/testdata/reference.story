# The reference conversation. Only messages 1 and 3 are ever seen.
device watcher alice
subscribe /happy/#

device producer1
> put tx=X begin id=1 queue=destinationqueue body=Hello
<= ok op=put id=1 tx=X state=open count=1
> put tx=Y begin id=2 queue=destinationqueue2 body=Hello
<= ok op=put id=2 tx=Y state=open count=1
> publish tx=X id=3 topic=/happy/christmas body=Hello
<= ok op=publish id=3 tx=X state=open count=2
holds destinationqueue
> commit tx=X
<= ok op=commit tx=X state=committed count=2
> publish tx=Y id=4 topic=/happy/christmas/secret body=Hello
<= error op=publish id=4 tx=Y state=open count=1 code=SECURITY_ERROR_PUBLISH_NOT_ALLOWED
> backout tx=Y
<= ok op=backout tx=Y state=backed_out

holds destinationqueue Hello
holds destinationqueue2
publish /happy/end nothing-else
device watcher alice
receives /happy/christmas Hello
receives /happy/end nothing-else
