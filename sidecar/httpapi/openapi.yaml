openapi: 3.0.3
info:
  title: zklease sidecar
  version: v1
  description: |
    Distributed locks for the pod that the sidecar runs in.

    Options come in the query, a form or a JSON body, or a mix. One that is unknown or
    contradictory is a 400 that names it. A request is at most 64 KiB. Nothing redirects.
    Any other path is a 404 and any other method a 405, each with a Problem.
  license:
    name: Apache-2.0
servers:
  - url: http://127.0.0.1:7070

paths:
  /v1/locks/{name}/acquire:
    post:
      operationId: acquire
      summary: Take one lock
      parameters:
        - $ref: "#/components/parameters/Name"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Acquire" }
          application/x-www-form-urlencoded:
            schema: { $ref: "#/components/schemas/Acquire" }
      responses:
        "200": { $ref: "#/components/responses/Granted" }
        "400": { $ref: "#/components/responses/Invalid" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/Unknown" }
        "409": { $ref: "#/components/responses/NotGranted" }
        "410": { $ref: "#/components/responses/Lost" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { $ref: "#/components/responses/TooMany" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/acquire:
    post:
      operationId: acquireMany
      summary: Take several locks as one lease, all or none
      description: Callers that hold nothing else never deadlock, in whatever order they list the locks.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/AcquireMany" }
      responses:
        "200": { $ref: "#/components/responses/Granted" }
        "400": { $ref: "#/components/responses/Invalid" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/Unknown" }
        "409": { $ref: "#/components/responses/NotGranted" }
        "410": { $ref: "#/components/responses/Lost" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { $ref: "#/components/responses/TooMany" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/leases/{id}/release:
    post:
      operationId: release
      summary: Give a lease back
      parameters:
        - $ref: "#/components/parameters/ID"
      responses:
        "204": { description: "The lease was held to the end, and is released." }
        "202": { description: "The store is out of reach. The release completes later, with no further call." }
        "400": { $ref: "#/components/responses/Invalid" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/Unknown" }
        "410": { $ref: "#/components/responses/Lost" }
        "413": { $ref: "#/components/responses/TooLarge" }

  /v1/leases/{id}/renew:
    post:
      operationId: renew
      summary: Restart a lease's ttl
      parameters:
        - $ref: "#/components/parameters/ID"
      responses:
        "200": { $ref: "#/components/responses/Held" }
        "400": { $ref: "#/components/responses/Invalid" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/Unknown" }
        "410": { $ref: "#/components/responses/Lost" }
        "413": { $ref: "#/components/responses/TooLarge" }

  /v1/leases/{id}:
    get:
      operationId: getLease
      summary: Ask whether a lease is still held
      parameters:
        - $ref: "#/components/parameters/ID"
      responses:
        "200": { $ref: "#/components/responses/Held" }
        "400": { $ref: "#/components/responses/Invalid" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/Unknown" }
        "410": { $ref: "#/components/responses/Lost" }
        "413": { $ref: "#/components/responses/TooLarge" }

  /v1/leases/{id}/watch:
    get:
      operationId: watchLease
      summary: Follow a lease until it ends
      parameters:
        - $ref: "#/components/parameters/ID"
      responses:
        "200":
          description: |
            The lease as a line of JSON: at once, at least every second, and when it ends.
            After a line whose state is lost, the connection is aborted.
          headers:
            Zklease-Token: { $ref: "#/components/headers/Token" }
          content:
            application/x-ndjson:
              schema: { $ref: "#/components/schemas/Lease" }
        "400": { $ref: "#/components/responses/Invalid" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/Unknown" }
        "410": { $ref: "#/components/responses/Lost" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { $ref: "#/components/responses/TooMany" }

  /v1/leases:
    get:
      operationId: listLeases
      summary: List this pod's leases, oldest first
      responses:
        "200":
          description: The leases that are held.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/LeaseList" }
        "400": { $ref: "#/components/responses/Invalid" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { $ref: "#/components/responses/TooMany" }

  /v1/locks:
    get:
      operationId: listLocks
      summary: List the namespace's locks, by name
      responses:
        "200":
          description: The locks, without their holders and waiters.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/LockList" }
        "400": { $ref: "#/components/responses/Invalid" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { $ref: "#/components/responses/TooMany" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/locks/{name}:
    get:
      operationId: getLock
      summary: See who holds a lock and who waits
      description: It is a sample. Only a lease says that a caller holds the lock.
      parameters:
        - $ref: "#/components/parameters/Name"
        - name: key
          in: query
          description: One key of a keyed lock. Absent, every key.
          schema: { type: string }
        - name: namespace
          in: query
          description: The namespace of a lock that is shared with this one.
          schema: { type: string }
      responses:
        "200":
          description: The lock.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Lock" }
        "400": { $ref: "#/components/responses/Invalid" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/Unknown" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { $ref: "#/components/responses/TooMany" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /healthz:
    get:
      operationId: health
      summary: Ask whether the sidecar runs
      responses:
        "200":
          description: It does, whatever the store does.
          content:
            text/plain:
              schema: { type: string }
        "403": { $ref: "#/components/responses/Forbidden" }

  /v1/openapi.yaml:
    get:
      operationId: describe
      summary: Get this document, which is also at /openapi.yaml
      responses:
        "200":
          description: This document.
          content:
            application/yaml:
              schema: { type: object }
        "400": { $ref: "#/components/responses/Invalid" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "413": { $ref: "#/components/responses/TooLarge" }

components:
  parameters:
    Name:
      name: name
      in: path
      required: true
      description: The name of a DistributedLock.
      schema: { type: string }
    ID:
      name: id
      in: path
      required: true
      description: The id of a lease that this sidecar gave.
      schema: { type: string }
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: A retry with the same key gets the same lease while that lasts. With other options than wait changed, it is a 400.
      schema: { type: string, format: uuid }

  headers:
    Token:
      required: true
      description: The fencing token. Several locks' tokens have commas between them, in the order of the request.
      schema: { type: string, pattern: "^[0-9]+(,[0-9]+)*$" }

  responses:
    Granted:
      description: "The lease. With `Accept: text/plain`, its bare id. With hold, the stream of watchLease."
      headers:
        Zklease-Token: { $ref: "#/components/headers/Token" }
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Lease" }
        text/plain:
          schema: { type: string }
        application/x-ndjson:
          schema: { $ref: "#/components/schemas/Lease" }
    Held:
      description: "The lease, which is held. With `Accept: text/plain`, its bare id."
      headers:
        Zklease-Token: { $ref: "#/components/headers/Token" }
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Lease" }
        text/plain:
          schema: { type: string }
    Invalid:
      description: "`invalid`: an option is unknown, malformed or contradictory, or a name or an id is empty."
      content: &problem
        application/problem+json:
          schema: { $ref: "#/components/schemas/Problem" }
    Forbidden:
      description: "`forbidden`: the Host or the Origin is not loopback."
      content: *problem
    Unknown:
      description: "`unknown_lock`: this pod may use no such lock. `unknown_lease`: it was released, or this sidecar never gave it."
      content: *problem
    NotGranted:
      description: "`busy`: the wait ran out. `would_deadlock`: it could never be granted. `lock_deleted`: the lock is being deleted."
      content: *problem
    Lost:
      description: "`lease_lost`: the lease, or the one to re-enter, ended against its holder's will. Work since may have been unprotected."
      content: *problem
    TooLarge:
      description: "`too_large`: the query and the body exceed 64 KiB."
      content: *problem
    TooMany:
      description: "`too_many`: the sidecar is at one of its limits, which the detail names."
      content: *problem
    Unavailable:
      description: "`unavailable`: the store was out of reach."
      content: *problem

  schemas:
    Acquire:
      allOf:
        - $ref: "#/components/schemas/LockOptions"
        - $ref: "#/components/schemas/LeaseOptions"
    AcquireMany:
      allOf:
        - type: object
          required: [locks]
          properties:
            locks:
              type: array
              minItems: 1
              maxItems: 32
              items: { $ref: "#/components/schemas/Want" }
        - $ref: "#/components/schemas/LeaseOptions"
    Want:
      description: One lock of several. Its bare name will do too.
      allOf:
        - type: object
          required: [name]
          properties:
            name: { type: string }
        - $ref: "#/components/schemas/LockOptions"
    LockOptions:
      type: object
      properties:
        mode: { $ref: "#/components/schemas/Mode" }
        permits:
          description: On a Semaphore, how many to take at once. Absent, one.
          type: integer
          minimum: 1
          maximum: 1000
        key:
          description: Required on a keyed lock. Any text up to 256 bytes, compared byte for byte.
          type: string
        namespace:
          description: The namespace of a lock that is shared with this one.
          type: string
    LeaseOptions:
      type: object
      properties:
        wait:
          description: How long to queue, such as 500ms, 3s or a bare number of seconds. 0 tries once. Absent, until granted or the caller hangs up.
          type: string
          example: 30s
        ttl:
          description: Ends the lease this long after its grant or last renewal. Absent, no timer ends it.
          type: string
          example: 5m
        hold:
          description: Makes the answer a stream, and ends the lease when the connection closes.
          type: boolean
        reenter:
          description: The id of a lease that holds these locks. Gives a further lease at once, with the same token.
          type: string
        owner:
          description: A label for status, up to 256 bytes. It confers nothing.
          type: string
        container:
          description: The caller's container, from ZKLEASE_CONTAINER, so that the lease is freed if it crashes.
          type: string

    Mode:
      description: The side of a ReadWrite lock. A request that gives none is for write.
      type: string
      enum: [read, write]
    Token:
      description: A fencing token. A mutex's or a writer's exceeds that of every earlier grant of the lock.
      type: integer
      format: int64
      minimum: 0
      maximum: 9007199254740991

    Lease:
      description: |
        A lease, with the options of its request. One on a single lock has lock, token and
        namespace. One from acquireMany has locks.
      type: object
      required: [id, state, validForMs, since]
      properties:
        id: { type: string }
        state: { type: string, enum: [held, released, lost] }
        reason: { type: string, description: Why it was lost. }
        validForMs:
          description: How long it is certain to stay the caller's if nothing more is heard.
          type: integer
          format: int64
          minimum: 0
        since: { type: string, format: date-time, description: When it was granted. }
        lock: { type: string }
        token: { $ref: "#/components/schemas/Token" }
        namespace: { type: string }
        key: { type: string }
        mode: { $ref: "#/components/schemas/Mode" }
        permits: { type: integer }
        locks:
          description: In the order of the request.
          type: array
          items: { $ref: "#/components/schemas/Locked" }
        wait: { type: string }
        ttl: { type: string }
        hold: { type: boolean }
        reenter: { type: string }
        owner: { type: string }
        container: { type: string }
    Locked:
      type: object
      required: [name, token, namespace]
      properties:
        name: { type: string }
        token: { $ref: "#/components/schemas/Token" }
        namespace: { type: string }
        key: { type: string }
        mode: { $ref: "#/components/schemas/Mode" }
        permits: { type: integer }
    LeaseList:
      type: object
      required: [leases]
      properties:
        namespace: { type: string, description: The pod's own. }
        leases:
          type: array
          items: { $ref: "#/components/schemas/Lease" }

    Lock:
      description: A declared lock. Only getLock gives held, waiting, approximate, holders and waiters.
      type: object
      required: [name, namespace, type, keyed, fairness]
      properties:
        name: { type: string }
        namespace: { type: string }
        type: { type: string, enum: [Mutex, ReentrantMutex, ReadWrite, Semaphore] }
        permits: { type: integer, description: A Semaphore's limit. }
        keyed: { type: boolean }
        fairness: { type: string, enum: [Batched, Strict] }
        deleting: { type: boolean, description: "Its holders keep it, and no one else gets it." }
        notReady: { type: string, description: "The reason in its Ready condition, while that keeps newcomers out." }
        held: { type: integer, description: "The number of holders, or of a Semaphore's permits in use." }
        waiting: { type: integer }
        approximate: { type: boolean, description: "The lock is too large to read whole, so the counts are estimates and the lists a sample." }
        holders:
          type: array
          items: { $ref: "#/components/schemas/Occupant" }
        waiters:
          type: array
          items: { $ref: "#/components/schemas/Occupant" }
    Occupant:
      description: A holder or a waiter. Lists of them are oldest first, and have at most 1,000.
      type: object
      required: [since]
      properties:
        namespace: { type: string }
        pod: { type: string }
        container: { type: string }
        owner: { type: string }
        foreign: { type: boolean, description: "A ZooKeeper client that is not a sidecar, such as Curator." }
        key: { type: string }
        mode: { $ref: "#/components/schemas/Mode" }
        permits: { type: integer }
        hold: { type: boolean }
        since: { type: string, format: date-time }
        asked: { type: string, format: date-time, description: "When its request or its last retry was sent, unless that was at since." }
    LockList:
      type: object
      required: [namespace, locks]
      properties:
        namespace: { type: string }
        locks:
          type: array
          items: { $ref: "#/components/schemas/Lock" }

    Problem:
      description: An error, as RFC 9457 writes it.
      type: object
      required: [type, title, status, detail, code]
      properties:
        type: { type: string }
        title: { type: string }
        status: { type: integer }
        detail: { type: string, description: The cause and what to do. Its wording may change. }
        code:
          description: Stable, for programs.
          type: string
          enum:
            - invalid
            - forbidden
            - unknown_lock
            - unknown_lease
            - unknown_route
            - wrong_method
            - busy
            - would_deadlock
            - lock_deleted
            - lease_lost
            - too_large
            - too_many
            - unavailable
