# A plain UDP server's answers wait for the instance that asked.
config
| services:
|   echo: {url: "udp://$echo"}
> call tx=X begin id=1 service=echo app=a body=never
< ok op=call app=a state=open count=1
> backout tx=X
< ok state=backed_out
> call id=1 service=echo app=a body=for-a
< ok app=a state=committed

# Without app the gateway makes one, and tells a repeat the same.
> call id=2 service=echo body=for-made
< ok app=$made state=committed
> call id=2 service=echo body=for-made
< ok app=$made state=committed duplicate=true

> get tx=G begin id=1 app=$made wait=1m
< ok count=1
| echo:for-made
> get tx=G id=2 app=a wait=1m
< ok count=2
| echo:for-a
> commit tx=G
< ok state=committed
> close app=a id=bye
< ok op=close id=bye
