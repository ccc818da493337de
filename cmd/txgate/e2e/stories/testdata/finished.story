# Guarantee 7: a finished name stays finished.
> put tx=X begin id=1 queue=q body=x
< ok count=1
> put tx=X id=2 queue=locked body=refused
< error code=SECURITY_ERROR_PUT_NOT_ALLOWED
> commit tx=X count=1
< ok state=committed count=1
restart

# Resending it whole is harmless, with the operation that was refused.
> put tx=X begin id=1 queue=q body=x
< ok state=committed duplicate=true
> put tx=X id=2 queue=locked body=refused
< error state=committed code=TX_FINISHED
> commit tx=X count=1
< ok state=committed count=1 duplicate=true
> commit tx=X count=2
< error state=committed code=TX_FINISHED
> backout tx=X
< error state=committed code=TX_FINISHED
> status tx=X
< ok state=committed

# A device that reuses the name for new work must not hear that it was committed.
> put tx=X begin id=1 quiet queue=q body=new-work
< error code=TX_FINISHED
restart
> commit tx=X count=1
< error code=TX_FINISHED

> put tx=Y begin id=1 queue=q body=y
< ok state=open
> backout tx=Y
< ok state=backed_out
> backout tx=Y
< ok state=backed_out duplicate=true
> commit tx=Y
< error state=backed_out code=TX_FINISHED
> put tx=Y id=2 queue=q body=y
< error state=backed_out code=TX_FINISHED
holds q x
