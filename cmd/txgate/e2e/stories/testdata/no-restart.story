# Guarantee 5: the tail of a transaction never starts a new one.
> put tx=X id=2 queue=q body=tail
< error op=put id=2 tx=X code=TX_UNKNOWN
> status tx=X
< error op=status code=TX_UNKNOWN
> commit tx=X
< error op=commit code=TX_UNKNOWN
> put tx=X begin id=1 queue=q body=late-head
< error state=backed_out code=TX_FINISHED
> backout tx=Y
< error op=backout code=TX_UNKNOWN
> begin tx=Y
< error state=backed_out code=TX_FINISHED

# An idle transaction is backed out, and its client is told.
> put id=1 queue=q body=kept
< ok state=committed
> get tx=T begin timeout=200ms id=1 queue=q
< ok state=open
| kept
< error op=timeout tx=T state=backed_out code=TX_FINISHED
> put tx=T id=2 queue=q body=too-late
< error state=backed_out code=TX_FINISHED
> commit tx=T
< error state=backed_out code=TX_FINISHED
holds q kept
