# Guarantee 6: a repeat does nothing again, and tells the state now.
> put tx=X begin timeout=1h id=1 queue=q p.a=1 p.b=2 body=x1
< ok count=1
> put tx=X id=2 queue=q body=x2
< ok count=2
> put tx=X begin id=1 queue=q p.b=2 p.a=1 body=x1
< ok state=open count=2 duplicate=true
> commit tx=X
< ok state=committed count=2
holds q x1 x2

# The same id with other content backs the transaction out.
> put tx=Y begin id=1 queue=q body=before-reboot
< ok state=open
> put tx=Y id=1 queue=q body=after-reboot
< error state=backed_out code=ID_REUSED

# So does a second begin, unless it retries the refused first operation.
> put tx=Z begin id=1 queue=locked body=z
< error code=SECURITY_ERROR_PUT_NOT_ALLOWED
> put tx=Z begin id=1 queue=q body=z
< ok state=open count=1
> put tx=Z begin id=2 queue=q body=z
< error state=backed_out code=ID_REUSED
> begin tx=B
< ok state=open
> begin tx=B
< ok state=open duplicate=true
holds q

# Lone commands.
> put id=a queue=locked body=refused
< error code=SECURITY_ERROR_PUT_NOT_ALLOWED
> put id=a queue=q body=once
< ok state=committed
> put id=a queue=q body=once
< ok state=committed duplicate=true
> put id=a queue=q body=other
< error code=ID_REUSED
> put queue=q body=twice
< ok state=committed
> put queue=q body=twice
< ok state=committed
device another
> put id=a queue=q body=own-id
< ok state=committed
holds q once twice twice own-id
