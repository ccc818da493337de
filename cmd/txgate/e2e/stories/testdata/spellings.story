# One command in each spelling is one command.
> put tx=X begin id=1 queue=q body=Hello world
< ok op=put id=1 tx=X state=open count=1
> {"op":"put","tx":"X","begin":true,"id":1,"queue":"q","body":"Hello world"}
< {"status":"ok","op":"put","tx":"X","id":1,"state":"open","count":1,"duplicate":true}
> {"op":"put","tx":"X","id":"1","queue":"q","body64":"SGVsbG8gd29ybGQ="}
< {"status":"ok","id":"1","count":1,"duplicate":true}
>/put/tx=X/queue=q/id=1 Hello world
< ok op=put id=1 tx=X count=1 duplicate=true
> <EF><BB><BF>PUT  Tx=X   ID=%31 queue=q<0D>
| Hello world
< ok op=put id=1 tx=X count=1 duplicate=true
>/commit/tx=X/count=1
< ok op=commit tx=X state=committed count=1

# Fields and binary bodies cross between the spellings.
>/put/id=2/queue=q/p.Path=a%2Fb%20c/type=a%2Bb/corr=7/reply_to=answers/priority=3 <00><FF><0D><0A>
< ok op=put id=2 state=committed
> {"op":"put","id":3,"queue":"q","priority":2,"props":{"n":1},"body":{"a": [1, 2]}}
< {"status":"ok","id":3,"state":"committed"}
> {"op":"get","tx":7,"begin":true,"id":1,"queue":"q"}
< {"status":"ok","op":"get","tx":7,"count":1,"from":"bob","size":11,"deliveries":1,"body":"Hello world"}
> {"op":"get","tx":7,"id":2,"queue":"q"}
< {"size":4,"body64":"AP8NCg==","props":{"Path":"a/b c"},"type":"a+b","corr":"7","reply_to":"answers","priority":3}
> get tx=7 id=2 queue=q
< ok duplicate=true p.Path=a/b%20c type=a+b corr=7 reply_to=answers priority=3
| <00><FF><0D><0A>
> get tx=7 id=3 queue=q
< ok op=get count=3 p.n=1
| {"a": [1, 2]}
> {"op":"commit","tx":"7","id":"only echoed"}
< {"status":"ok","tx":"7","id":"only echoed","state":"committed","count":3}
holds q

# Without its leading slash, the prefix works the same, and the reply mirrors it.
subscribe proxy/responses/producer1
publish proxy/commands/producer1 begin tx=Z
receives proxy/responses/producer1 ok op=begin tx=Z state=open count=0
