# Guarantee 8: the latest 10,000 outcomes are remembered, across a restart.
> put id=oldest queue=q body=once
< ok state=committed
repeat 9999 publish id=$n topic=nobody/listens body=x
restart
> put id=oldest queue=q body=once
< ok state=committed duplicate=true
holds q once

# Past that, a repeat is new.
repeat 2000 publish id=later$n topic=nobody/listens body=x
> put id=oldest queue=q body=once
< ok state=committed
holds q once
