# Guarantee 4: count catches a command that was lost on the way.
> put tx=X begin id=1 quiet queue=q body=x1
> put tx=X id=3 quiet queue=q body=x3
> commit tx=X count=3
< error op=commit tx=X state=open count=2 code=COUNT_MISMATCH
> put tx=X id=2 quiet queue=q body=x2
> commit tx=X count=3
< ok state=committed count=3
holds q x1 x3 x2

# A quiet operation speaks when it fails. Without count, so does the commit.
> put tx=Y begin id=1 quiet queue=q body=y1
> put tx=Y id=2 quiet queue=locked body=y2
< error op=put id=2 state=open count=1 code=SECURITY_ERROR_PUT_NOT_ALLOWED
> commit tx=Y
< error state=open count=1 code=TX_FAILED
> put tx=Y id=2 queue=q body=y2
< ok count=2
> commit tx=Y
< ok state=committed count=2

# With count, a device commits despite a failure that it knows of, even of the first operation.
> put tx=Z begin id=1 queue=locked body=z1
< error code=SECURITY_ERROR_PUT_NOT_ALLOWED
> put tx=Z id=2 queue=q body=z2
< ok state=open count=1
> commit tx=Z
< error code=TX_FAILED
> commit tx=Z count=1
< ok state=committed count=1
holds q y1 y2 z2

> fragment tx=F begin msg=m part=1 queue=q body=un
< ok state=assembling
> commit tx=F
< error state=open code=FRAGMENT_MISSING
> fragment tx=F msg=m part=2 last body=finished
< ok state=open count=1
> commit tx=F
< ok state=committed count=1
holds q unfinished
