asyncapi: 3.0.0
info:
  title: txgate device protocol
  version: "1"
  description: |
    Transactions over MQTT 3.1, 3.1.1 or 5, as a device sees them. protocol.md has the rules.

    Never reuse a name. If no reply comes, send the same bytes again. Only a reply with
    status `ok` and state `committed` confirms data.

    The JSON spelling is given as schemas. The text and topic spellings have the same verbs
    and keys. `/proxy` is the setting `mqtt.prefix`.
defaultContentType: application/json

servers:
  local:
    host: 127.0.0.1:1883
    protocol: mqtt
    description: What `txgate serve` opens without a config.
    bindings:
      mqtt: {keepAlive: 60, cleanSession: true, bindingVersion: 0.2.0}
  secure:
    host: "{host}:8883"
    protocol: secure-mqtt
    variables:
      host: {default: localhost}
    security:
      - {type: userPassword}
      - {type: X509, description: The Common Name is the user.}

channels:
  commands:
    address: /proxy/commands/{client}
    parameters:
      client: {$ref: "#/components/parameters/client"}
    messages:
      json: {$ref: "#/components/messages/command"}
      text: {$ref: "#/components/messages/textCommand"}
  topicCommands:
    address: /proxy/commands/{client}/{command}
    parameters:
      client: {$ref: "#/components/parameters/client"}
      command:
        description: The verb and each key=value as topic levels, percent-encoded.
        examples: [put/queue=orders/id=1]
    messages:
      body: {$ref: "#/components/messages/body"}
  responses:
    address: /proxy/responses/{client}
    parameters:
      client: {$ref: "#/components/parameters/client"}
    messages:
      json: {$ref: "#/components/messages/reply"}
      text: {$ref: "#/components/messages/textReply"}
  queue:
    address: /proxy/queues/{queue}
    parameters:
      queue: {description: A queue's name.}
    messages:
      body: {$ref: "#/components/messages/body"}

operations:
  sendCommand:
    action: send
    summary: Send a command. Its reply is JSON if it was.
    channel: {$ref: "#/channels/commands"}
    reply:
      channel: {$ref: "#/channels/responses"}
    bindings:
      mqtt: {qos: 1, retain: false, bindingVersion: 0.2.0}
  sendTopicCommand:
    action: send
    summary: Send a command in the topic, with its body as the payload. Its reply is text.
    channel: {$ref: "#/channels/topicCommands"}
    reply:
      channel: {$ref: "#/channels/responses"}
      messages: [{$ref: "#/channels/responses/messages/text"}]
    bindings:
      mqtt: {qos: 1, retain: false, bindingVersion: 0.2.0}
  receiveReplies:
    action: receive
    summary: Receive replies, and the notices of transactions that timed out.
    channel: {$ref: "#/channels/responses"}
    bindings:
      mqtt: {qos: 1, bindingVersion: 0.2.0}
  put:
    action: send
    summary: Put a message. The PUBACK says that it is on disk.
    channel: {$ref: "#/channels/queue"}
    bindings:
      mqtt: {qos: 1, bindingVersion: 0.2.0}
  consume:
    action: receive
    summary: Consume at least once. The PUBACK removes the message.
    channel: {$ref: "#/channels/queue"}
    bindings:
      mqtt: {qos: 1, bindingVersion: 0.2.0}

components:
  parameters:
    client:
      description: A name that the device picks and keeps. It need not be its MQTT client id.
      examples: [till7]

  messages:
    command:
      correlationId: {location: "$message.payload#/id"}
      payload:
        oneOf:
          - {$ref: "#/components/schemas/begin"}
          - {$ref: "#/components/schemas/put"}
          - {$ref: "#/components/schemas/publish"}
          - {$ref: "#/components/schemas/multicast"}
          - {$ref: "#/components/schemas/fragment"}
          - {$ref: "#/components/schemas/get"}
          - {$ref: "#/components/schemas/read"}
          - {$ref: "#/components/schemas/call"}
          - {$ref: "#/components/schemas/close"}
          - {$ref: "#/components/schemas/commit"}
          - {$ref: "#/components/schemas/backout"}
          - {$ref: "#/components/schemas/status"}
          - {$ref: "#/components/schemas/batch"}
      examples:
        - payload: {op: begin, tx: X, timeout: 30s}
        - payload: {op: put, tx: X, begin: true, id: 1, queue: orders, body: one coffee}
        - payload: {op: publish, id: b7-2, topic: shop/sales, body: {cups: 2}}
        - payload: {op: multicast, id: b7-3, queues: [orders, stock], body64: AP8=}
        - payload: {op: fragment, msg: log1, part: 1, queue: logs, body: "one,"}
        - payload: {op: get, tx: W, begin: true, id: 1, queue: jobs, wait: 30s}
        - payload: {op: read, tx: W, message_id: 5f0c3a9e71d24b68a03e91c7, offset: 19}
        - payload: {op: call, id: b7-4, service: ledger, app: a1, body: balance}
        - payload: {op: close, app: a1}
        - payload: {op: commit, tx: X, count: 1}
        - payload: {op: backout, tx: X}
        - payload: {op: status, tx: X}
        - payload: {op: batch, id: b17, ops: [{op: put, queue: orders, body: tea}, {op: put, queue: stock, body: -1 tea}]}
      bindings:
        mqtt:
          correlationData: {type: string, description: Echoed on the reply.}
          responseTopic: {type: string, description: "Used if it lies under /proxy/responses/, or the user may publish to it."}
          bindingVersion: 0.2.0
    textCommand:
      contentType: application/octet-stream
      description: A line of `verb key=value …`. The body follows its LF, or is the last field, `body=`.
      payload: {type: string, format: binary}
      examples:
        - payload: put tx=X begin id=1 queue=orders body=one coffee
    reply:
      correlationId: {location: "$message.payload#/id"}
      payload: {$ref: "#/components/schemas/reply"}
      examples:
        - payload: {status: ok, op: commit, tx: X, state: committed, count: 1}
    textReply:
      contentType: application/octet-stream
      description: A line of `ok` or `error` and `key=value …`. A message's body or an error's sentence follows an LF.
      payload: {type: string, format: binary}
      examples:
        - payload: ok op=commit tx=X state=committed count=1
    body:
      contentType: application/octet-stream
      payload: {type: string, format: binary}

  schemas:
    fields:
      description: Every key of a command. Each verb takes some of them.
      type: object
      properties:
        op: {type: string}
        id: {$ref: "#/components/schemas/name"}
        tx: {$ref: "#/components/schemas/name"}
        msg: {$ref: "#/components/schemas/name"}
        app: {$ref: "#/components/schemas/name"}
        user: {$ref: "#/components/schemas/name"}
        pass: {type: string, format: password}
        begin: {type: boolean, description: Opens the transaction with its first operation.}
        timeout: {$ref: "#/components/schemas/duration"}
        quiet: {type: boolean, description: No reply unless it fails. It must be false on a get.}
        queue: {$ref: "#/components/schemas/queue"}
        queues: {type: [array, string], items: {$ref: "#/components/schemas/queue"}, minItems: 1}
        topic: {type: string, pattern: "^[^+#]+$", maxLength: 4096}
        retain: {type: boolean}
        group: {$ref: "#/components/schemas/name"}
        service: {$ref: "#/components/schemas/name"}
        part: {type: integer, minimum: 1}
        last: {type: boolean}
        sha256: {type: string, pattern: "^[0-9a-fA-F]{64}$", description: Of the whole body.}
        wait: {$ref: "#/components/schemas/duration"}
        max: {type: integer, minimum: 1, description: The most bytes in the whole reply.}
        message_id: {type: string, pattern: "^[0-9a-f]{24}$"}
        offset: {type: integer, minimum: 0}
        count: {type: integer, minimum: 0, description: The operations that the gateway must have accepted.}
        body: {description: "A string stands for its UTF-8 bytes, and any other value for its text as sent."}
        body64: {type: string, format: byte}
        props: {type: object, additionalProperties: {type: [string, number, boolean]}}
        type: {type: string, description: The content type.}
        corr: {type: [string, number], description: A correlation id.}
        corr64: {type: string, format: byte}
        reply_to: {$ref: "#/components/schemas/queue"}
        priority: {type: integer, minimum: 0, maximum: 9, default: 4}
        delay: {$ref: "#/components/schemas/duration"}
        ttl: {$ref: "#/components/schemas/duration"}
        session: {$ref: "#/components/schemas/name"}
        end: {type: boolean, description: The session's last message.}
        ops:
          description: Operations, without tx, id, begin, timeout, quiet, user or pass.
          type: array
          minItems: 1
          items: {type: object, required: [op], properties: {op: {enum: [put, publish, multicast, call]}}}
    name: {type: [string, number], minLength: 1, maxLength: 256, description: Up to 24 bytes keeps replies short.}
    queue: {type: string, pattern: "^[A-Za-z0-9._-]{1,256}$"}
    duration: {type: string, examples: [500ms, 30s, 2h]}

    begin:
      description: Opens a transaction.
      allOf: [{$ref: "#/components/schemas/fields"}]
      properties: {op: {const: begin}}
      required: [op, tx]
      propertyNames:
        enum: [op, id, user, pass, tx, timeout]
    put:
      description: A message to a queue.
      allOf: [{$ref: "#/components/schemas/fields"}]
      properties: {op: {const: put}}
      required: [op, queue]
      dependencies: {tx: [id]}
      propertyNames:
        enum: [op, id, user, pass, queue, tx, begin, timeout, quiet, body, body64, props, type, corr, corr64, reply_to,
          priority, delay, ttl, session, end]
    publish:
      description: A message to a topic.
      allOf: [{$ref: "#/components/schemas/fields"}]
      properties: {op: {const: publish}}
      required: [op, topic]
      dependencies: {tx: [id]}
      propertyNames:
        enum: [op, id, user, pass, topic, retain, tx, begin, timeout, quiet, body, body64, props, type, corr, corr64,
          reply_to, priority, delay, ttl, session, end]
    multicast:
      description: A message to many destinations, all or none.
      allOf: [{$ref: "#/components/schemas/fields"}]
      properties: {op: {const: multicast}}
      required: [op]
      oneOf: [{required: [queues]}, {required: [group]}]
      dependencies: {tx: [id]}
      propertyNames:
        enum: [op, id, user, pass, queues, group, tx, begin, timeout, quiet, body, body64, props, type, corr, corr64,
          reply_to, priority, delay, ttl, session, end]
    fragment:
      description: A piece of a large message. Part 1, and no other, has the destination.
      allOf: [{$ref: "#/components/schemas/fields"}]
      properties: {op: {const: fragment}}
      required: [op, msg, part]
      propertyNames:
        enum: [op, id, user, pass, msg, part, last, sha256, queue, topic, queues, group, retain, tx, begin, timeout,
          quiet, body, body64, props, type, corr, corr64, reply_to, priority, delay, ttl, session, end]
    get:
      description: Takes the next message. The commit removes it.
      allOf: [{$ref: "#/components/schemas/fields"}]
      properties: {op: {const: get}}
      required: [op, tx, id]
      oneOf: [{required: [queue]}, {required: [app]}]
      propertyNames:
        enum: [op, id, user, pass, tx, queue, app, wait, max, session, begin, timeout, quiet]
    read:
      description: A further slice of a message that this transaction got.
      allOf: [{$ref: "#/components/schemas/fields"}]
      properties: {op: {const: read}}
      required: [op, tx, message_id]
      propertyNames:
        enum: [op, id, user, pass, tx, message_id, offset, max]
    call:
      description: The body to a plain server.
      allOf: [{$ref: "#/components/schemas/fields"}]
      properties: {op: {const: call}}
      required: [op, service]
      dependencies: {tx: [id]}
      propertyNames:
        enum: [op, id, user, pass, service, app, tx, begin, timeout, quiet, body, body64, props, type, corr, corr64,
          reply_to, priority, delay, ttl, session, end]
    close:
      description: Ends an application instance.
      allOf: [{$ref: "#/components/schemas/fields"}]
      properties: {op: {const: close}}
      required: [op, app]
      propertyNames:
        enum: [op, id, user, pass, app]
    commit:
      description: Makes every operation take effect, or none.
      allOf: [{$ref: "#/components/schemas/fields"}]
      properties: {op: {const: commit}}
      required: [op, tx]
      propertyNames:
        enum: [op, id, user, pass, tx, count]
    backout:
      description: Discards the transaction.
      allOf: [{$ref: "#/components/schemas/fields"}]
      properties: {op: {const: backout}}
      required: [op, tx]
      propertyNames:
        enum: [op, id, user, pass, tx]
    status:
      description: Tells the state of tx, msg or both.
      allOf: [{$ref: "#/components/schemas/fields"}]
      properties: {op: {const: status}}
      required: [op]
      anyOf: [{required: [tx]}, {required: [msg]}]
      propertyNames:
        enum: [op, id, user, pass, tx, msg]
    batch:
      description: A whole transaction in one publish.
      allOf: [{$ref: "#/components/schemas/fields"}]
      properties: {op: {const: batch}}
      required: [op, ops]
      propertyNames:
        enum: [op, id, user, pass, ops]

    reply:
      description: Later versions may add fields and codes.
      type: object
      required: [status]
      properties:
        status: {enum: [ok, error]}
        op: {enum: [begin, put, publish, multicast, fragment, get, read, call, close, commit, backout, status, batch, timeout]}
        id: {$ref: "#/components/schemas/name"}
        tx: {$ref: "#/components/schemas/name"}
        msg: {$ref: "#/components/schemas/name"}
        app: {$ref: "#/components/schemas/name"}
        state: {enum: [open, assembling, pending, committed, backed_out]}
        count: {type: integer, description: Operations accepted so far.}
        duplicate: {type: boolean, description: "It repeats an earlier command, and nothing was done again."}
        empty: {type: boolean, description: A get found no message.}
        missing: {type: string, description: The gaps below the highest part., examples: ["3,5-7"]}
        at: {type: integer, description: "The failing operation of a batch, from 1."}
        code:
          enum:
            - BAD_COMMAND
            - TOO_LARGE
            - LIMIT_EXCEEDED
            - NO_SUCH_QUEUE
            - NO_SUCH_GROUP
            - NO_SUCH_SERVICE
            - QUEUE_FULL
            - STORE_FULL
            - UNAVAILABLE
            - UNSUPPORTED
            - TX_UNKNOWN
            - TX_FINISHED
            - TX_FAILED
            - COUNT_MISMATCH
            - ID_REUSED
            - FRAGMENT_MISSING
            - CHECKSUM_MISMATCH
            - SECURITY_ERROR_NOT_AUTHENTICATED
            - SECURITY_ERROR_PUT_NOT_ALLOWED
            - SECURITY_ERROR_PUBLISH_NOT_ALLOWED
            - SECURITY_ERROR_GET_NOT_ALLOWED
            - SECURITY_ERROR_CALL_NOT_ALLOWED
        reason: {type: string, description: "On an error, what to do. On a dead letter, why it is one."}
        message_id: {type: string}
        from: {type: string, description: The authenticated sender.}
        size: {type: integer, description: Of the whole body.}
        offset: {type: integer}
        deliveries: {type: integer, minimum: 1}
        topic: {type: string}
        props: {type: object, additionalProperties: {type: string}}
        type: {type: string}
        corr: {type: string}
        corr64: {type: string, format: byte}
        reply_to: {type: string}
        priority: {type: integer, default: 4}
        session: {type: string}
        end: {type: boolean}
        origin: {type: string, description: The queue that a dead letter left.}
        more: {type: boolean, description: The body was cut; read the rest.}
        body: {type: string}
        body64: {type: string, format: byte}
