# A malformed command is told its cause, and harms nothing else.
device bystander
> put tx=B begin id=1 queue=q body=unharmed
< ok state=open

device producer1
> putt queue=q id=1
< error id=1 code=BAD_COMMAND
| putt
> put qeue=q id=2
< error op=put id=2 code=BAD_COMMAND
| qeue
> put queue=q queue=r
< error code=BAD_COMMAND
| repeated key queue
> put queue=q body=one
| two
< error code=BAD_COMMAND
| two bodies
> put queue=q from=alice
< error code=BAD_COMMAND
| from
> get queue=q id=3
< error code=BAD_COMMAND
| tx
> <00><FF><1B>
< error code=BAD_COMMAND
> {"op":"put","id":4,"queue":"q","body":"cut sho
< {"status":"error","op":"put","id":4,"code":"BAD_COMMAND","reason":"ends too soon"}
>/put/queue=a%2Fb x
< error code=BAD_COMMAND
| queue name

# One that names its transaction fails only there, and can be sent again.
> begin tx=X
< ok op=begin state=open
> put tx=Y begin id=1 queue=q body=y
< ok state=open
> put tx=X id=1 queue=q priorty=5 body=x
< error op=put id=1 tx=X state=open code=BAD_COMMAND
> commit tx=X
< error state=open code=TX_FAILED
> put id=lone queue=q priority=11
< error id=lone code=BAD_COMMAND
> commit tx=Y
< ok state=committed
> put tx=X id=1 queue=q priority=4 body=x
< ok count=1
> commit tx=X
< ok state=committed count=1

# One too damaged to name it counts as failed in all of the client's open ones.
> put tx=V begin id=1 queue=q body=v
< ok state=open
> put tx=W begin id=1 queue=q body=w
< ok state=open
> {"op":"put","t
< {"status":"error","code":"BAD_COMMAND"}
restart
> commit tx=V
< error state=open code=TX_FAILED
> commit tx=W
< error state=open code=TX_FAILED
> commit tx=W count=1
< ok state=committed

device bystander
> commit tx=B
< ok state=committed count=1
holds q y x w unharmed

# With names of 24 bytes, the sentence is cut to keep the reply within 190.
> fragment tx=aaaaaaaaaaaaaaaaaaaaaaaa begin id=bbbbbbbbbbbbbbbbbbbbbbbb msg=cccccccccccccccccccccccc part=1 topic=/happy/christmas/secret
< error code=SECURITY_ERROR_PUBLISH_NOT_ALLOWED
| You may not
> put tx=Q begin queue=q
< error code=BAD_COMMAND
| needs an id
> get tx=Q begin id=1 quiet queue=q
< error code=BAD_COMMAND
| quiet
> {"op":"put","queue":"q","body":"a","body64":"YQ=="}
< {"code":"BAD_COMMAND","reason":"two bodies"}
