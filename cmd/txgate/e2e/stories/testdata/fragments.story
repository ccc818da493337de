# Guarantee 9: parts come in any order or twice.
> fragment msg=M part=2 p.b=2 p.c=second body=b
< ok op=fragment msg=M state=assembling missing=1
> fragment msg=M part=2 p.b=2 p.c=second body=b
< ok state=assembling duplicate=true
> fragment msg=M part=1 queue=q type=text/plain p.a=1 p.c=first body=a
< ok state=assembling
> fragment msg=M part=4 quiet body=d
> fragment msg=M part=7 last sha256=7d1a54127b222502f5b79b5fb0803061152a44f92b37e23c6527baf665d4da9a body=g
< error state=assembling missing=3,5-6 code=FRAGMENT_MISSING
restart
> {"op":"status","msg":"M"}
< {"status":"ok","msg":"M","state":"assembling","missing":"3,5-6"}
>/fragment/msg=M/part=6 f
< ok state=assembling missing=3,5
> {"op":"fragment","msg":"M","part":3,"body64":"Yw=="}
< {"status":"ok","state":"assembling","missing":"5"}
holds q

# The part that fills the last gap completes the message, and properties merge in part order.
> fragment msg=M part=5 body=e
< ok msg=M state=committed
> fragment msg=M part=7 last sha256=7d1a54127b222502f5b79b5fb0803061152a44f92b37e23c6527baf665d4da9a body=g
< ok state=committed duplicate=true
> status msg=M
< ok state=committed
> get tx=G begin id=1 queue=q
< ok size=7 type=text/plain p.a=1 p.b=2 p.c=second
| abcdefg
> commit tx=G
< ok state=committed
holds q

# A wrong checksum discards the parts.
> fragment msg=N part=1 queue=q body=X
< ok state=assembling
> fragment msg=N part=2 last sha256=fb8e20fc2e4c3f248c60c39bd652f3c1347298bb977b8b4d5903b85055620603 body=b
< error code=CHECKSUM_MISMATCH
> fragment msg=N part=2 last sha256=fb8e20fc2e4c3f248c60c39bd652f3c1347298bb977b8b4d5903b85055620603 body=b
< error missing=1 code=FRAGMENT_MISSING
> fragment msg=N part=1 queue=q body=a
< ok state=committed
holds q ab

# In a transaction, a message is one operation once whole.
> fragment tx=X begin msg=big part=1 queues=q,r body=two-
< ok tx=X msg=big state=assembling count=0
> fragment tx=X msg=big part=2 last body=parts
< ok state=open count=1
> fragment tx=X msg=big part=1 queues=q,r body=two-
< ok count=1 duplicate=true
holds q
> commit tx=X count=1
< ok state=committed
holds q two-parts
holds r two-parts

> fragment msg=L part=1 queue=locked body=a
< error code=SECURITY_ERROR_PUT_NOT_ALLOWED
