# The daemon serves this as /openapi.json. The tests hold it to the route table and to every reply.
openapi: 3.1.0
info:
  title: mayfly
  version: '1'
  description: >-
    Runs untrusted code in one-use microVMs. An unknown field in a request is a 400, and null means
    absent. Ignore fields of a reply that you don't know. All that comes out of a session is
    untrusted data. The routes for E2B's SDKs follow E2B's protocols, and are not described here.
  license: {name: Apache 2.0, identifier: Apache-2.0}
servers: [{url: /}]
security: [{token: []}]
tags:
  - {name: sessions, description: One tenant's use of one sandbox.}
  - {name: execs, description: 'Commands, programs and cells.'}
  - {name: files, description: Paths are resolved in the guest.}
  - {name: snapshots, description: 'Pauses, snapshots and forks.'}
  - {name: images, description: Images and volumes.}
  - {name: tenants, description: 'Policies, tokens, secrets and the audit.'}
  - {name: usage, description: 'Usage to bill, and events.'}
  - {name: console, description: The console and its sign-in.}
  - {name: host, description: For operators. What is under /v1 is an admin's.}

paths:
  /healthz:
    get:
      operationId: getHealth
      summary: Whether the daemon serves
      tags: [host]
      security: []
      responses:
        '200':
          description: It does.
          content: {application/json: {schema: {$ref: '#/components/schemas/Status'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /readyz:
    get:
      operationId: getReadiness
      summary: Whether a default create can succeed
      tags: [host]
      security: []
      responses:
        '200':
          description: It can.
          content: {application/json: {schema: {$ref: '#/components/schemas/Status'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /openapi.json:
    get:
      operationId: getOpenApi
      summary: This document
      tags: [host]
      security: []
      responses:
        '200':
          description: OpenAPI 3.1.
          content: {application/json: {schema: {type: object}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics, for an admin or a metrics token
      tags: [host]
      responses:
        '200': {description: In Prometheus's text format., content: {text/plain: {schema: {type: string}}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /console:
    get:
      operationId: getConsolePage
      summary: The console
      tags: [console]
      security: []
      responses:
        '200': {description: A page or a file of it., content: {text/html: {}, text/javascript: {}, text/css: {}, text/plain: {}, image/svg+xml: {}}}
        '304': {description: It has not changed.}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /console/{path}:
    parameters:
      - {name: path, in: path, required: true, description: A view or a file., schema: {type: string}}
    get:
      operationId: getConsoleFile
      summary: A view of the console, or one of its files
      tags: [console]
      security: []
      responses:
        '200': {description: A page or a file of it., content: {text/html: {}, text/javascript: {}, text/css: {}, text/plain: {}, image/svg+xml: {}}}
        '304': {description: It has not changed.}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sign-in:
    get:
      operationId: listProviders
      summary: The providers that the console can sign in with
      tags: [console]
      security: []
      responses:
        '200':
          description: All of them.
          content: {application/json: {schema: {$ref: '#/components/schemas/Providers'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    post:
      operationId: signIn
      summary: Trade a link's code, or a provider's, for a token that expires
      tags: [console]
      security: []
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/SignIn'}}}}
      responses:
        '201':
          description: The token.
          content: {application/json: {schema: {$ref: '#/components/schemas/SignedIn'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sign-in/links:
    post:
      operationId: createSignInLink
      summary: Make a link that signs a browser in once, with this token's rights
      tags: [console]
      responses:
        '201':
          description: The link.
          content: {application/json: {schema: {$ref: '#/components/schemas/SignInLink'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/identity:
    get:
      operationId: getIdentity
      summary: Whose token this is
      tags: [tenants]
      responses:
        '200':
          description: Its rights.
          content: {application/json: {schema: {$ref: '#/components/schemas/Identity'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/usage:
    get:
      operationId: reportUsage
      summary: Usage to bill, on all hosts
      tags: [usage]
      parameters:
        - $ref: '#/components/parameters/tenant'
        - {name: from, in: query, description: "The first day, in UTC. By default, the first of the month.", schema: {type: string}}
        - {name: to, in: query, description: "The first day that is left out. By default, tomorrow.", schema: {type: string}}
        - {name: by, in: query, description: "tenant, day, image or label:NAME.", schema: {type: string}}
        - {name: format, in: query, description: "By default, as Accept says.", schema: {enum: [json, csv]}}
      responses:
        '200':
          description: One row for each group that has used anything.
          content:
            application/json: {schema: {$ref: '#/components/schemas/UsageReport'}}
            text/csv: {schema: {type: string}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/events:
    get:
      operationId: followEvents
      summary: Follow sessions' lifecycles, on all hosts
      tags: [usage]
      parameters:
        - $ref: '#/components/parameters/tenant'
        - {name: Last-Event-ID, in: header, description: The last id that was had., schema: {type: string}}
        - {name: after, in: query, description: The same., schema: {type: string}}
        - {name: since, in: query, description: "Without an id: a time or a date. By default, now.", schema: {type: string}}
      responses:
        '200':
          description: Server-sent events, each named by its type. One named position has only its id.
          content: {text/event-stream: {schema: {$ref: '#/components/schemas/LifecycleEvent'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions:
    post:
      operationId: createSession
      summary: Make a session
      tags: [sessions]
      parameters:
        - $ref: '#/components/parameters/idempotencyKey'
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/NewSession'}}}}
      responses:
        '201': {$ref: '#/components/responses/Session'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    get:
      operationId: listSessions
      summary: List sessions
      tags: [sessions]
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
        - $ref: '#/components/parameters/tenant'
        - {name: state, in: query, description: By default all that live., schema: {type: string}}
        - {name: label, in: query, description: NAME=VALUE., schema: {type: array, items: {type: string}}}
        - $ref: '#/components/parameters/order'
        - {name: load, in: query, description: Adds what each uses now., schema: {type: boolean}}
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/Session'}}
                  next: {$ref: '#/components/schemas/Cursor'}
                  unanswered: {$ref: '#/components/schemas/Unanswered'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}:
    parameters:
      - $ref: '#/components/parameters/id'
    get:
      operationId: getSession
      summary: Read a session, also for a week after its end
      tags: [sessions]
      responses:
        '200': {$ref: '#/components/responses/Session'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    patch:
      operationId: changeSession
      summary: Change a live session
      tags: [sessions]
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/SessionChange'}}}}
      responses:
        '200': {$ref: '#/components/responses/Session'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deleteSession
      summary: End a session
      tags: [sessions]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/usage:
    parameters:
      - $ref: '#/components/parameters/id'
    get:
      operationId: getUsage
      summary: What the host has measured
      tags: [sessions]
      responses:
        '200':
          description: Its use so far.
          content: {application/json: {schema: {$ref: '#/components/schemas/Usage'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/readings:
    parameters:
      - $ref: '#/components/parameters/id'
    get:
      operationId: getReadings
      summary: What it has used lately. Asking does not keep it from being idle
      tags: [sessions]
      responses:
        '200':
          description: About one for each five seconds of the last five minutes.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/Reading'}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/console:
    parameters:
      - $ref: '#/components/parameters/id'
    get:
      operationId: getConsole
      summary: The guest's console, for an admin
      tags: [sessions]
      responses:
        '200': {description: Its last 64 KiB., content: {text/plain: {schema: {type: string}}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/jail:
    parameters:
      - $ref: '#/components/parameters/id'
    get:
      operationId: checkJail
      summary: The jail around the sandbox, as the host's kernel reports them, for an admin
      tags: [sessions]
      responses:
        '200':
          description: One finding for each layer of it.
          content: {application/json: {schema: {$ref: '#/components/schemas/Checks'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/pause:
    parameters:
      - $ref: '#/components/parameters/id'
    post:
      operationId: pauseSession
      summary: Pause a session
      tags: [snapshots]
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Pause'}}}}
      responses:
        '200': {$ref: '#/components/responses/Session'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/resume:
    parameters:
      - $ref: '#/components/parameters/id'
    post:
      operationId: resumeSession
      summary: Resume a session
      tags: [snapshots]
      responses:
        '200': {$ref: '#/components/responses/Session'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/restart:
    parameters:
      - $ref: '#/components/parameters/id'
    post:
      operationId: restartSession
      summary: Kill a session's processes, and run its image's start command again
      tags: [sessions]
      responses:
        '200': {$ref: '#/components/responses/Session'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/commit:
    parameters:
      - $ref: '#/components/parameters/id'
    post:
      operationId: commitVolumes
      summary: Commit the volumes that a session writes to
      tags: [images]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/snapshot:
    parameters:
      - $ref: '#/components/parameters/id'
    post:
      operationId: takeSnapshot
      summary: Take a snapshot
      tags: [snapshots]
      parameters:
        - $ref: '#/components/parameters/idempotencyKey'
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/NewSnapshot'}}}}
      responses:
        '201':
          description: The snapshot.
          content: {application/json: {schema: {$ref: '#/components/schemas/Snapshot'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/fork:
    parameters:
      - $ref: '#/components/parameters/id'
    post:
      operationId: forkSession
      summary: Copy a running session
      tags: [snapshots]
      parameters:
        - $ref: '#/components/parameters/idempotencyKey'
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Fork'}}}}
      responses:
        '201':
          description: All of the copies.
          content: {application/json: {schema: {$ref: '#/components/schemas/Forks'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/exec:
    parameters:
      - $ref: '#/components/parameters/id'
    post:
      operationId: startExec
      summary: Run a command, a program or a cell
      tags: [execs]
      parameters:
        - $ref: '#/components/parameters/idempotencyKey'
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Exec'}}}}
      responses:
        '200':
          description: Its events; or with Accept as application/json, one object at its end.
          content:
            text/event-stream: {schema: {$ref: '#/components/schemas/Events'}}
            application/json: {schema: {$ref: '#/components/schemas/Report'}}
        '202':
          description: It runs in the background.
          content: {application/json: {schema: {$ref: '#/components/schemas/Accepted'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/execs:
    parameters:
      - $ref: '#/components/parameters/id'
    get:
      operationId: listExecs
      summary: List execs
      tags: [execs]
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/ExecSummary'}}
                  next: {$ref: '#/components/schemas/Cursor'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/execs/{exec_id}:
    parameters:
      - $ref: '#/components/parameters/id'
      - $ref: '#/components/parameters/execId'
    get:
      operationId: getExec
      summary: An exec so far
      tags: [execs]
      parameters:
        - {name: wait_s, in: query, description: How long to wait for its end., schema: {type: number}}
      responses:
        '200':
          description: Its state and output.
          content: {application/json: {schema: {$ref: '#/components/schemas/Report'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/execs/{exec_id}/events:
    parameters:
      - $ref: '#/components/parameters/id'
      - $ref: '#/components/parameters/execId'
    get:
      operationId: attachToExec
      summary: Follow an exec's events
      tags: [execs]
      parameters:
        - {name: Last-Event-ID, in: header, description: The last that was had., schema: {type: integer}}
      responses:
        '200':
          description: Its events.
          content: {text/event-stream: {schema: {$ref: '#/components/schemas/Events'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/execs/{exec_id}/stdin:
    parameters:
      - $ref: '#/components/parameters/id'
      - $ref: '#/components/parameters/execId'
    post:
      operationId: sendInput
      summary: Send input
      tags: [execs]
      parameters:
        - {name: close, in: query, description: Ends the input., schema: {type: boolean}}
      requestBody: {$ref: '#/components/requestBodies/Bytes'}
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/execs/{exec_id}/signal:
    parameters:
      - $ref: '#/components/parameters/id'
      - $ref: '#/components/parameters/execId'
    post:
      operationId: signalExec
      summary: Send a signal
      tags: [execs]
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Signal'}}}}
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/execs/{exec_id}/resize:
    parameters:
      - $ref: '#/components/parameters/id'
      - $ref: '#/components/parameters/execId'
    post:
      operationId: resizeExec
      summary: Resize its terminal
      tags: [execs]
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Terminal'}}}}
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/contexts:
    parameters:
      - $ref: '#/components/parameters/id'
    get:
      operationId: listContexts
      summary: List the live interpreters
      tags: [execs]
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/Context'}}
                  next: {$ref: '#/components/schemas/Cursor'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: endContexts
      summary: End them all
      tags: [execs]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/contexts/{context}:
    parameters:
      - $ref: '#/components/parameters/id'
      - $ref: '#/components/parameters/context'
    get:
      operationId: getContext
      summary: Read an interpreter
      tags: [execs]
      responses:
        '200':
          description: The context.
          content: {application/json: {schema: {$ref: '#/components/schemas/Context'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: endContext
      summary: End an interpreter
      tags: [execs]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/contexts/{context}/restart:
    parameters:
      - $ref: '#/components/parameters/id'
      - $ref: '#/components/parameters/context'
    post:
      operationId: restartContext
      summary: Give a context a fresh interpreter
      tags: [execs]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/ports/{port}:
    parameters:
      - $ref: '#/components/parameters/id'
      - $ref: '#/components/parameters/port'
    get:
      operationId: openTunnel
      summary: Reach a port on the guest's loopback
      tags: [sessions]
      parameters:
        - {name: Upgrade, in: header, required: true, description: With Connection as Upgrade., schema: {const: tcp}}
      responses:
        '101': {description: The connection now carries raw bytes.}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/previews:
    parameters:
      - $ref: '#/components/parameters/id'
    post:
      operationId: createPreview
      summary: Make a URL at which a browser reaches a port
      tags: [execs]
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/NewPreview'}}}}
      responses:
        '201':
          description: The URL. It is not shown again.
          content: {application/json: {schema: {$ref: '#/components/schemas/Preview'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/previews/{port}:
    parameters:
      - $ref: '#/components/parameters/id'
      - $ref: '#/components/parameters/port'
    delete:
      operationId: deletePreview
      summary: End a port's preview, with all its URLs
      tags: [execs]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/files/{path}:
    parameters:
      - $ref: '#/components/parameters/id'
      - $ref: '#/components/parameters/relativePath'
    get:
      operationId: getFile
      summary: Read a file, or list a folder
      tags: [files]
      parameters:
        - $ref: '#/components/parameters/user'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
        - {name: Range, in: header, description: One range of bytes., schema: {type: string}}
      responses:
        '200': {$ref: '#/components/responses/FileOrFolder'}
        '206': {$ref: '#/components/responses/Range'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    put:
      operationId: putFile
      summary: Write a file or unpack an archive, all or nothing
      tags: [files]
      parameters:
        - $ref: '#/components/parameters/user'
        - {name: mode, in: query, description: In octal. Otherwise it is kept or 644., schema: {type: string}}
        - {name: extract, in: query, description: "The body is a zip or a tar to unpack, which may be compressed.", schema: {type: boolean}}
      requestBody: {$ref: '#/components/requestBodies/Bytes'}
      responses:
        '201': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deleteFile
      summary: Delete a file or a folder
      tags: [files]
      parameters:
        - $ref: '#/components/parameters/user'
        - $ref: '#/components/parameters/recursive'
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/files:
    parameters:
      - $ref: '#/components/parameters/id'
    get:
      operationId: getFileAnywhere
      summary: Read a file, or list a folder
      tags: [files]
      parameters:
        - $ref: '#/components/parameters/path'
        - $ref: '#/components/parameters/user'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
        - {name: Range, in: header, description: One range of bytes., schema: {type: string}}
      responses:
        '200': {$ref: '#/components/responses/FileOrFolder'}
        '206': {$ref: '#/components/responses/Range'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    put:
      operationId: putFileAnywhere
      summary: Write a file or unpack an archive, all or nothing
      tags: [files]
      parameters:
        - $ref: '#/components/parameters/path'
        - $ref: '#/components/parameters/user'
        - {name: mode, in: query, description: In octal. Otherwise it is kept or 644., schema: {type: string}}
        - {name: extract, in: query, description: "The body is a zip or a tar to unpack, which may be compressed.", schema: {type: boolean}}
      requestBody: {$ref: '#/components/requestBodies/Bytes'}
      responses:
        '201': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deleteFileAnywhere
      summary: Delete a file or a folder
      tags: [files]
      parameters:
        - $ref: '#/components/parameters/path'
        - $ref: '#/components/parameters/user'
        - $ref: '#/components/parameters/recursive'
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/watch/{path}:
    parameters:
      - $ref: '#/components/parameters/id'
      - $ref: '#/components/parameters/relativePath'
    get:
      operationId: watchFolder
      summary: Follow a folder's changes
      tags: [files]
      parameters:
        - $ref: '#/components/parameters/user'
        - $ref: '#/components/parameters/recursive'
      responses:
        '200': {description: A start event and then a change event for each., content: {text/event-stream: {}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/sessions/{id}/watch:
    parameters:
      - $ref: '#/components/parameters/id'
    get:
      operationId: watchAnywhere
      summary: Follow a folder's changes
      tags: [files]
      parameters:
        - $ref: '#/components/parameters/path'
        - $ref: '#/components/parameters/user'
        - $ref: '#/components/parameters/recursive'
      responses:
        '200': {description: A start event and then a change event for each., content: {text/event-stream: {}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/snapshots:
    get:
      operationId: listSnapshots
      summary: List snapshots
      tags: [snapshots]
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
        - $ref: '#/components/parameters/tenant'
        - {name: session, in: query, description: Of that session., schema: {type: string}}
        - {name: name, in: query, description: With that name., schema: {type: string}}
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/Snapshot'}}
                  next: {$ref: '#/components/schemas/Cursor'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/snapshots/{snapshot}:
    parameters:
      - $ref: '#/components/parameters/snapshot'
    get:
      operationId: getSnapshot
      summary: Read a snapshot
      tags: [snapshots]
      responses:
        '200':
          description: The snapshot.
          content: {application/json: {schema: {$ref: '#/components/schemas/Snapshot'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deleteSnapshot
      summary: Delete a snapshot
      tags: [snapshots]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/images:
    get:
      operationId: listImages
      summary: List the images that the token may use
      tags: [images]
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/Image'}}
                  next: {$ref: '#/components/schemas/Cursor'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    post:
      operationId: importImage
      summary: Begin an import or a build
      tags: [images]
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/NewImage'}}}}
      responses:
        '202': {$ref: '#/components/responses/Image'}
        '204': {description: 'With dry_run, the import would be taken.'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/images/{image}:
    parameters:
      - $ref: '#/components/parameters/image'
    get:
      operationId: getImage
      summary: Read an image
      tags: [images]
      responses:
        '200': {$ref: '#/components/responses/Image'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deleteImage
      summary: Delete an image
      tags: [images]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/images/{image}/archive:
    parameters:
      - $ref: '#/components/parameters/image'
    put:
      operationId: putImageArchive
      summary: Send the archive that an import awaits, or the context of a build
      tags: [images]
      requestBody: {$ref: '#/components/requestBodies/Bytes'}
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/images/{image}/log:
    parameters:
      - $ref: '#/components/parameters/image'
    get:
      operationId: getImageLog
      summary: Read what an image's build has printed
      tags: [images]
      parameters:
        - {name: after, in: query, description: The number of the last line that you have., schema: {type: integer}}
      responses:
        '200':
          description: Up to 1,000 lines.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/LogLine'}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/images/{image}/waive:
    parameters:
      - $ref: '#/components/parameters/image'
    post:
      operationId: waiveImage
      summary: Approve an image despite its findings
      tags: [images]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/images/{image}/publish:
    parameters:
      - $ref: '#/components/parameters/image'
    post:
      operationId: publishImage
      summary: Make a version current
      tags: [images]
      parameters:
        - {name: zone, in: query, description: Only in that zone of a fleet., schema: {type: string}}
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: withdrawImage
      summary: Withdraw it, for the one before
      tags: [images]
      parameters:
        - {name: zone, in: query, description: Only in that zone of a fleet., schema: {type: string}}
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/tenants/{name}/volumes:
    parameters:
      - $ref: '#/components/parameters/name'
    get:
      operationId: listVolumes
      summary: List a tenant's volumes
      tags: [images]
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/Volume'}}
                  next: {$ref: '#/components/schemas/Cursor'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    post:
      operationId: createVolume
      summary: Make an empty volume, to be written
      tags: [images]
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/NewVolume'}}}}
      responses:
        '201':
          description: It can be used.
          content: {application/json: {schema: {$ref: '#/components/schemas/Volume'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/tenants/{name}/volumes/{volume}/writer:
    parameters:
      - $ref: '#/components/parameters/name'
      - $ref: '#/components/parameters/volume'
    delete:
      operationId: releaseVolume
      summary: Give up on a lost writer, and on what it has not committed
      tags: [images]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/tenants/{name}/volumes/{volume}:
    parameters:
      - $ref: '#/components/parameters/name'
      - $ref: '#/components/parameters/volume'
    get:
      operationId: getVolume
      summary: Read a volume
      tags: [images]
      responses:
        '200':
          description: The volume.
          content: {application/json: {schema: {$ref: '#/components/schemas/Volume'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    put:
      operationId: putVolume
      summary: Make or replace a volume, from a tar or SquashFS
      tags: [images]
      parameters:
        - {name: size_bytes, in: query, description: To which a writer can fill it., schema: {type: integer}}
      requestBody: {$ref: '#/components/requestBodies/Bytes'}
      responses:
        '201':
          description: It can be used.
          content: {application/json: {schema: {$ref: '#/components/schemas/Volume'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deleteVolume
      summary: Delete a volume
      tags: [images]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/tenants:
    get:
      operationId: listTenants
      summary: List the token's tenants
      tags: [tenants]
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/Tenant'}}
                  next: {$ref: '#/components/schemas/Cursor'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/tenants/{name}:
    parameters:
      - $ref: '#/components/parameters/name'
    put:
      operationId: putTenant
      summary: Make a tenant or replace its policy, as an admin
      tags: [tenants]
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Tenant'}}}}
      responses:
        '200':
          description: It is replaced.
          content: {application/json: {schema: {$ref: '#/components/schemas/Tenant'}}}
        '201':
          description: It is made.
          content: {application/json: {schema: {$ref: '#/components/schemas/Tenant'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    get:
      operationId: getTenant
      summary: Read a tenant
      tags: [tenants]
      responses:
        '200':
          description: 'Its policy and state. Only an admin gets abuse, flagged and flag.'
          content: {application/json: {schema: {$ref: '#/components/schemas/Tenant'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deleteTenant
      summary: Delete a tenant, as an admin
      tags: [tenants]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/tenants/{name}/flag:
    parameters:
      - $ref: '#/components/parameters/name'
    delete:
      operationId: unflagTenant
      summary: Say that its abuse has been reviewed, as an admin
      tags: [tenants]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/tenants/{name}/key:
    parameters:
      - $ref: '#/components/parameters/name'
    delete:
      operationId: deleteTenantKey
      summary: Make all that it has stored unreadable, as an admin
      tags: [tenants]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/tenants/{name}/secrets:
    parameters:
      - $ref: '#/components/parameters/name'
    get:
      operationId: listSecrets
      summary: List its secrets, without their values
      tags: [tenants]
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/ShownSecret'}}
                  next: {$ref: '#/components/schemas/Cursor'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/tenants/{name}/secrets/{secret}:
    parameters:
      - $ref: '#/components/parameters/name'
      - $ref: '#/components/parameters/secret'
    put:
      operationId: putSecret
      summary: Store a secret
      tags: [tenants]
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Secret'}}}}
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deleteSecret
      summary: Delete a secret
      tags: [tenants]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/tenants/{name}/webhooks:
    parameters:
      - $ref: '#/components/parameters/name'
    get:
      operationId: listWebhooks
      summary: List its webhooks, without their secrets
      tags: [usage]
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/Webhook'}}
                  next: {$ref: '#/components/schemas/Cursor'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/tenants/{name}/webhooks/{webhook}:
    parameters:
      - $ref: '#/components/parameters/name'
      - {name: webhook, in: path, required: true, description: Its name., schema: {type: string}}
    put:
      operationId: putWebhook
      summary: Make or change a webhook
      tags: [usage]
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/NewWebhook'}}}}
      responses:
        '200':
          description: It is changed.
          content: {application/json: {schema: {$ref: '#/components/schemas/Webhook'}}}
        '201':
          description: It is made.
          content: {application/json: {schema: {$ref: '#/components/schemas/Webhook'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deleteWebhook
      summary: Delete a webhook
      tags: [usage]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/tokens:
    post:
      operationId: createToken
      summary: Make a token, as an admin
      tags: [tenants]
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/NewToken'}}}}
      responses:
        '201':
          description: With its secret this once.
          content: {application/json: {schema: {$ref: '#/components/schemas/Token'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    get:
      operationId: listTokens
      summary: List tokens, as an admin
      tags: [tenants]
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/Token'}}
                  next: {$ref: '#/components/schemas/Cursor'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/tokens/{id}:
    parameters:
      - $ref: '#/components/parameters/id'
    delete:
      operationId: revokeToken
      summary: Revoke a token, as an admin
      tags: [tenants]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/audit:
    get:
      operationId: searchAudit
      summary: Search the audit
      tags: [tenants]
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
        - $ref: '#/components/parameters/tenant'
        - {name: session, in: query, description: Of that session., schema: {type: string}}
        - {name: destination, in: query, description: HOST or HOST:PORT., schema: {type: string}}
        - {name: kind, in: query, description: Such as exec.started., schema: {type: string}}
        - $ref: '#/components/parameters/order'
        - {name: since, in: query, description: A time or a date., schema: {type: string}}
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/AuditRecord'}}
                  next: {$ref: '#/components/schemas/Cursor'}
                  unanswered: {$ref: '#/components/schemas/Unanswered'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/hosts:
    get:
      operationId: listHosts
      summary: List the fleet's hosts, for an admin
      tags: [host]
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/Member'}}
                  next: {$ref: '#/components/schemas/Cursor'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/hosts/{name}:
    parameters:
      - {name: name, in: path, required: true, description: The host's., schema: {type: string}}
    delete:
      operationId: forgetHost
      summary: Take a lost host off the roll
      tags: [host]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/host:
    get:
      operationId: getHost
      summary: Isolation, capacity and pools, for an admin
      tags: [host]
      responses:
        '200':
          description: The host.
          content: {application/json: {schema: {$ref: '#/components/schemas/Host'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/host/checks:
    get:
      operationId: checkHost
      summary: The host's settings, each with its fix, for an admin
      tags: [host]
      responses:
        '200':
          description: The findings.
          content: {application/json: {schema: {$ref: '#/components/schemas/Checks'}}}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/host/drain:
    post:
      operationId: drain
      summary: Take no more sessions
      tags: [host]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: undrain
      summary: Take sessions again
      tags: [host]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/host/egress-cut:
    post:
      operationId: cutEgress
      summary: Close every session's connections
      tags: [host]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: restoreEgress
      summary: Allow them again
      tags: [host]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/host/blocked:
    get:
      operationId: listBlocked
      summary: List what no session may reach
      tags: [host]
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
      responses:
        '200':
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/Blocked'}}
                  next: {$ref: '#/components/schemas/Cursor'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
  /v1/host/blocked/{entry}:
    parameters:
      - $ref: '#/components/parameters/entry'
    put:
      operationId: block
      summary: Block a domain or a range
      tags: [host]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: unblock
      summary: Take it off that list
      tags: [host]
      responses:
        '204': {$ref: '#/components/responses/Done'}
        4XX: {$ref: '#/components/responses/Problem'}
        5XX: {$ref: '#/components/responses/Problem'}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "One of mayfly's, or a JWT of a provider in the config."}

  parameters:
    id: {name: id, in: path, required: true, description: Its id., schema: {type: string}}
    execId: {name: exec_id, in: path, required: true, description: The exec's id., schema: {type: string}}
    context: {name: context, in: path, required: true, description: Its name., schema: {type: string}}
    port: {name: port, in: path, required: true, description: In the guest., schema: {type: integer}}
    relativePath: {name: path, in: path, required: true, description: Within /workspace. Its slashes need no escaping., schema: {type: string}}
    snapshot: {name: snapshot, in: path, required: true, description: Its id., schema: {type: string}}
    image: {name: image, in: path, required: true, description: NAME@VERSION or NAME., schema: {type: string}}
    name: {name: name, in: path, required: true, description: The tenant's., schema: {type: string}}
    volume: {name: volume, in: path, required: true, description: Its name., schema: {type: string}}
    secret: {name: secret, in: path, required: true, description: A variable's name., schema: {type: string}}
    entry: {name: entry, in: path, required: true, description: A domain or a range., schema: {type: string}}
    limit: {name: limit, in: query, description: Items on a page., schema: {type: integer}}
    cursor: {name: cursor, in: query, description: The last page's next., schema: {type: string}}
    order: {name: order, in: query, description: 'With desc, the newest come first.', schema: {enum: [asc, desc]}}
    tenant: {name: tenant, in: query, description: Of that tenant., schema: {type: string}}
    path: {name: path, in: query, description: An absolute path or one that begins with ~/; /workspace by default., schema: {type: string}}
    user: {name: user, in: query, description: Whom to act as., schema: {type: string}}
    recursive: {name: recursive, in: query, description: With all below it., schema: {type: boolean}}
    idempotencyKey:
      name: Idempotency-Key
      in: header
      description: For 24 hours, a repeat gets the first request's result.
      schema: {type: string, minLength: 1, maxLength: 255}

  requestBodies:
    Bytes: {required: true, content: {application/octet-stream: {}}}

  responses:
    Done: {description: It is done.}
    Problem:
      description: An error, as RFC 9457 has it. A 429 or a 503 comes with Retry-After.
      content: {application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}}
    Session:
      description: The session.
      content: {application/json: {schema: {$ref: '#/components/schemas/Session'}}}
    Image:
      description: The image.
      content: {application/json: {schema: {$ref: '#/components/schemas/Image'}}}
    Range: {description: That part of the file., content: {application/octet-stream: {}}}
    FileOrFolder:
      description: A file's bytes; or a folder's entries, or with that Accept header its tar.
      headers:
        Mayfly-Mode: {description: A file's mode in octal., schema: {type: string}}
      content:
        application/octet-stream: {}
        application/x-tar: {}
        application/json: {schema: {$ref: '#/components/schemas/Folder'}}

  schemas:
    Cursor: {type: [string, 'null'], description: For the next page; null on the last.}
    Unanswered: {type: array, items: {type: string}, description: "In a fleet, the hosts whose items are missing."}
    Time: {type: string, format: date-time}
    Strings: {type: array, items: {type: string}}
    StringMap: {type: object, additionalProperties: {type: string}}
    Bundle:
      type: object
      description: A value by MIME type, with binary ones in base64.
      additionalProperties: {type: string}
    Events:
      type: object
      description: Each of a stream's server-sent events. The last is exit, with the fields of a Report's end, or problem.
      required: [id, event, data]
      properties:
        id: {type: string}
        event: {enum: [start, stdout, stderr, result, error, gap, paused, problem, exit]}
        data: {type: string, description: One line of JSON.}
    Problem:
      type: object
      required: [type, title, status, detail]
      properties:
        type: {type: string, description: "It ends in a slug, such as not-found."}
        title: {type: string}
        status: {type: integer}
        detail: {type: string, description: What to change.}
        request_id: {type: string, description: Absent only if a fleet's balancer has answered.}
        reason: {$ref: '#/components/schemas/EndReason'}
        session_id: {type: string, description: Of a failed start.}
        stage: {type: string, description: Of a failed start.}
        cause: {type: string, description: "What interrupted the request: a Pauser, or restart. Or the limit that ended the session."}
        began: {type: [boolean, 'null'], description: Whether an interrupted request had begun; null if that is not known.}
        stored: {type: boolean, description: Whether the pause that interrupted it goes to the store.}
        exec_id: {type: string, description: The exec to follow in place of sending the request again.}
        field: {type: string, description: The field that is over its limit.}
        most: {type: number, description: That limit.}
    Pauser: {enum: [caller, timeout, host, outage], description: The host resumes the last two by itself.}
    EndReason: {enum: [deleted, timeout, idle, quota, abuse, crashed, host-lost, store-failed]}
    Status:
      type: object
      required: [status]
      properties:
        status: {type: string}
    Limits:
      type: object
      properties:
        disk_bytes: {type: integer}
        processes: {type: integer}
        disk_bytes_per_s: {type: integer}
        disk_ops_per_s: {type: integer}
        cpu_s: {type: integer}
        egress_bytes: {type: integer}
        download_bytes: {type: integer}
        connections_per_s: {type: integer}
    Network:
      type: object
      properties:
        mode: {enum: [none, allow_list], description: A list alone implies the second.}
        allow: {$ref: '#/components/schemas/Strings', description: "HOST, *.DOMAIN or *, and perhaps :PORT; or a preset such as @pypi."}
    Secret:
      type: object
      description: In a session, {} stands for the tenant's of that name.
      properties:
        value: {type: string}
        file: {type: string, description: "In place of a value, for an admin."}
        vault: {type: string, description: "Likewise, as PATH#FIELD."}
        hosts: {$ref: '#/components/schemas/Strings', description: Where it may be sent.}
        header: {type: string, description: Authorization by default.}
        query: {type: string, description: The parameter that may carry it.}
        methods: {$ref: '#/components/schemas/Strings'}
        paths: {$ref: '#/components/schemas/Strings'}
        inject: {type: boolean, description: The gateway sets the header by itself.}
    ShownSecret:
      type: object
      properties:
        name: {type: string}
        placeholder: {type: string}
        owner: {enum: [session, tenant]}
        file: {type: string}
        vault: {type: string}
        hosts: {$ref: '#/components/schemas/Strings'}
        header: {type: string}
        query: {type: string}
        methods: {$ref: '#/components/schemas/Strings'}
        paths: {$ref: '#/components/schemas/Strings'}
        inject: {type: boolean}
        version: {type: integer, description: This and the rest are of one that E2B's SDKs have stored.}
        metadata: {$ref: '#/components/schemas/StringMap'}
        created_at: {$ref: '#/components/schemas/Time'}
        updated_at: {$ref: '#/components/schemas/Time'}
    Mount:
      type: object
      required: [name, path]
      properties:
        name: {type: string}
        path: {type: string}
        writable: {type: boolean, description: The session is its one writer.}
        private: {type: boolean, description: "The session can change it, and nobody else sees that."}
        size_bytes: {type: integer, readOnly: true}
        id: {type: integer, readOnly: true}
        bytes: {type: integer, readOnly: true}
    NewSession:
      type: object
      properties:
        tenant: {type: string}
        image: {type: string, description: NAME or NAME@VERSION.}
        size: {type: string, description: "tiny, small, medium or large."}
        cpus: {type: integer, minimum: 1, maximum: 32, description: In place of the size's.}
        memory_mib: {type: integer, maximum: 131072, description: In place of the size's.}
        timeout_s: {type: number, description: 600 by default.}
        idle_timeout_s: {type: number}
        on_timeout: {enum: [terminate, pause]}
        pause_keeps_memory: {type: boolean, description: 'If false, a timeout restarts its processes before it pauses.'}
        paused_ttl_s: {type: number}
        cwd: {type: string}
        user: {type: string}
        env: {$ref: '#/components/schemas/StringMap'}
        labels: {$ref: '#/components/schemas/StringMap'}
        limits: {$ref: '#/components/schemas/Limits'}
        network: {$ref: '#/components/schemas/Network'}
        broker_scopes: {$ref: '#/components/schemas/Strings'}
        secrets: {type: object, additionalProperties: {$ref: '#/components/schemas/Secret'}}
        snapshot: {type: string, description: An id or a name to start from.}
        volumes: {type: array, items: {$ref: '#/components/schemas/Mount'}}
    SessionChange:
      type: object
      properties:
        timeout_s: {type: number, description: From now.}
        idle_timeout_s: {type: number, description: Zero is off.}
        paused_ttl_s: {type: number}
        labels: {$ref: '#/components/schemas/StringMap'}
        network: {$ref: '#/components/schemas/Network'}
        secrets: {type: object, additionalProperties: {anyOf: [{$ref: '#/components/schemas/Secret'}, {type: 'null'}]}, description: Null takes one away.}
    Session:
      type: object
      required: [id, state, tenant, image, size, host, isolation, created_at, expires_at]
      properties:
        id: {type: string}
        state: {enum: [assigned, running, snapshotting, paused, terminating, terminated]}
        tenant: {type: string}
        image: {type: string}
        image_digest: {type: string}
        image_id: {type: integer}
        size: {type: string}
        cpus: {type: integer, description: If the create gave it.}
        memory_mib: {type: integer, description: If the create gave it.}
        vcpus: {type: integer}
        memory_bytes: {type: integer}
        host: {type: string}
        moves: {type: integer, description: From one host to another.}
        isolation: {enum: [kvm, gvisor]}
        start: {$ref: '#/components/schemas/Start'}
        created_at: {$ref: '#/components/schemas/Time'}
        expires_at: {$ref: '#/components/schemas/Time'}
        timeout_s: {type: number}
        idle_timeout_s: {type: [number, 'null']}
        on_timeout: {enum: [terminate, pause]}
        pause_keeps_memory: {type: boolean, description: 'If false, a timeout restarts its processes before it pauses.'}
        paused_ttl_s: {type: number}
        cwd: {type: string}
        user: {type: string}
        env: {type: object, additionalProperties: {type: 'null'}, description: The names alone.}
        labels: {$ref: '#/components/schemas/StringMap'}
        limits: {$ref: '#/components/schemas/Limits'}
        network: {$ref: '#/components/schemas/Network'}
        broker_scopes: {$ref: '#/components/schemas/Strings'}
        secrets: {type: object, additionalProperties: {$ref: '#/components/schemas/ShownSecret'}}
        volumes: {type: array, items: {$ref: '#/components/schemas/Mount'}}
        previews: {type: object, additionalProperties: {$ref: '#/components/schemas/Preview'}, description: "By port, or * for all."}
        snapshot: {type: string}
        parent: {type: string}
        purpose: {enum: [build, volume], description: Why the daemon runs it. Only an admin finds such a session.}
        paused_at: {$ref: '#/components/schemas/Time'}
        paused_by: {$ref: '#/components/schemas/Pauser'}
        stored: {type: boolean}
        reason: {$ref: '#/components/schemas/EndReason'}
        cause: {type: string, description: Which limit it passed or what the store lacked.}
        ended_at: {$ref: '#/components/schemas/Time'}
        load: {$ref: '#/components/schemas/Load'}
    Start:
      type: object
      required: [path]
      properties:
        path: {enum: [pool, restore, cold]}
        ms: {type: number}
    Load:
      type: object
      required: [cpu_percent, memory_bytes, disk_bytes, execs]
      properties:
        cpu_percent: {type: integer, description: 100 is one CPU.}
        memory_bytes: {type: integer}
        disk_bytes: {type: integer}
        execs: {type: integer}
    Usage:
      type: object
      required: [cpu_ms, peak_memory_bytes, disk_bytes, egress_bytes, download_bytes, destinations]
      properties:
        cpu_ms: {type: integer}
        peak_memory_bytes: {type: integer}
        disk_bytes: {type: integer}
        egress_bytes: {type: integer}
        download_bytes: {type: integer}
        destinations: {type: array, items: {$ref: '#/components/schemas/Destination'}}
    Destination:
      type: object
      required: [destination, connections, egress_bytes, download_bytes, refusals]
      properties:
        destination: {type: string}
        host: {type: string}
        address: {type: string}
        connections: {type: integer}
        egress_bytes: {type: integer}
        download_bytes: {type: integer}
        refusals: {type: object, additionalProperties: {type: integer}, description: Counts by reason.}
    Pause:
      type: object
      properties:
        store: {type: boolean, description: Answers once it is in the store.}
    Fork:
      type: object
      properties:
        count: {type: integer}
        timeout_s: {type: number}
        labels: {$ref: '#/components/schemas/StringMap'}
    Forks:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Session'}}
    NewSnapshot:
      type: object
      properties:
        kind: {enum: [workspace, full]}
        ttl_s: {type: number, description: A week by default.}
        name: {type: string}
    Snapshot:
      type: object
      required: [id, kind, bytes, tenant, session, image, created_at, expires_at]
      properties:
        id: {type: string}
        name: {type: string}
        kind: {enum: [workspace, full]}
        bytes: {type: integer}
        added_bytes: {type: integer}
        tenant: {type: string}
        session: {type: string}
        image: {type: string}
        image_digest: {type: string}
        image_id: {type: integer}
        size: {type: string}
        labels: {$ref: '#/components/schemas/StringMap'}
        volumes: {type: array, items: {$ref: '#/components/schemas/Mount'}}
        created_at: {$ref: '#/components/schemas/Time'}
        expires_at: {$ref: '#/components/schemas/Time'}
    NewPreview:
      type: object
      required: [port]
      properties:
        port: {type: integer}
        public: {type: boolean, description: Its URL then has no secret. The policy must have public_previews.}
        ttl_s: {type: integer, description: "A day by default, and at most 30."}
        host_header: {enum: [localhost, preview], description: The name that the server sees.}
    Preview:
      type: object
      required: [public, host_header]
      properties:
        url: {type: string, description: Only in the reply that makes it.}
        port: {type: integer}
        public: {type: boolean}
        host_header: {enum: [localhost, preview]}
        expires_at: {$ref: '#/components/schemas/Time'}
        id: {type: string}
        token_id: {type: string, description: Of the token that has last renewed it.}
    Terminal:
      type: object
      properties:
        rows: {type: integer}
        cols: {type: integer}
    Exec:
      type: object
      description: With exactly one of command, argv and code.
      properties:
        command: {type: string, description: For bash.}
        argv: {$ref: '#/components/schemas/Strings'}
        code: {type: string, description: A cell.}
        language: {enum: [python, javascript, typescript, java, r, bash]}
        context: {type: string}
        login: {type: boolean}
        cwd: {type: string}
        user: {type: string}
        env: {$ref: '#/components/schemas/StringMap'}
        timeout_s: {type: number, description: "120 by default, or none in the background."}
        stdin: {type: string}
        stdin_open: {type: boolean}
        max_output_bytes: {type: integer}
        background: {type: boolean}
        artifacts: {type: boolean}
        pty: {$ref: '#/components/schemas/Terminal'}
    Accepted:
      type: object
      required: [exec_id]
      properties:
        exec_id: {type: string}
        start_error: {type: string, description: Why the program of an argv could not be started.}
    Signal:
      type: object
      required: [signal]
      properties:
        signal: {type: [string, integer], examples: [INT]}
    Report:
      type: object
      required: [exec_id, state, exit_code, truncated, stdout, stderr, results, error]
      properties:
        exec_id: {type: string}
        pid: {type: integer}
        state: {enum: [running, exited]}
        exit_code: {type: [integer, 'null'], description: 128+N after signal N.}
        signal: {type: [string, 'null']}
        timed_out: {type: boolean}
        oom_killed: {type: boolean}
        truncated: {type: boolean}
        duration_ms: {type: integer}
        cpu_ms: {type: integer}
        stdout: {type: string}
        stderr: {type: string}
        stdout_base64: {type: string, description: If it is not UTF-8.}
        stderr_base64: {type: string}
        results: {type: array, items: {$ref: '#/components/schemas/Bundle'}}
        error: {anyOf: [{$ref: '#/components/schemas/CellError'}, {type: 'null'}]}
        terminated: {$ref: '#/components/schemas/EndReason'}
        cause: {type: string, description: Of the session's end.}
        not_run: {type: boolean, description: The cell was ended while it waited for its turn.}
        context_restarted: {type: boolean}
        refused: {type: array, items: {$ref: '#/components/schemas/Refusal'}, description: What it tried to reach and could not.}
        artifacts: {type: array, items: {$ref: '#/components/schemas/Artifact'}}
        artifacts_truncated: {type: boolean}
    Refusal:
      type: object
      required: [destination, reason, detail]
      properties:
        destination: {type: string, description: "HOST for a lookup, or HOST:PORT."}
        reason: {type: string}
        detail: {type: string}
    CellError:
      type: object
      required: [name, value, traceback]
      properties:
        name: {type: string}
        value: {type: string}
        traceback: {type: string}
    Artifact:
      type: object
      required: [path, size]
      properties:
        path: {type: string}
        size: {type: integer}
    ExecSummary:
      type: object
      required: [exec_id, state, exit_code, pid, background, started_at]
      properties:
        exec_id: {type: string}
        state: {enum: [running, exited]}
        exit_code: {type: [integer, 'null']}
        pid: {type: integer}
        background: {type: boolean}
        command: {type: string, description: "The first 200 bytes of its command, arguments or code."}
        started_at: {$ref: '#/components/schemas/Time'}
    Context:
      type: object
      required: [name, language, user, state, cells, created_at]
      properties:
        name: {type: string}
        language: {type: string}
        user: {type: string}
        state: {enum: [idle, busy]}
        cells: {type: integer}
        created_at: {$ref: '#/components/schemas/Time'}
    Folder:
      type: object
      required: [items, next]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Entry'}}
        next: {$ref: '#/components/schemas/Cursor'}
    Entry:
      type: object
      required: [name, type, size, mode, modified_at]
      properties:
        name: {type: string}
        type: {enum: [file, directory, symlink, other]}
        size: {type: integer}
        mode: {type: string, description: In octal.}
        modified_at: {$ref: '#/components/schemas/Time'}
    WarmCells:
      type: object
      properties:
        preload: {type: string}
        exercise: {type: string}
    NewImage:
      type: object
      required: [name, version, source]
      properties:
        name: {type: string}
        version: {type: string}
        source: {type: string, description: "A registry's reference, oci-archive:PATH, upload, upload-root or dockerfile."}
        credentials: {type: string}
        insecure: {type: boolean}
        tenant: {type: string}
        publish: {type: boolean}
        dry_run: {type: boolean}
        start: {type: string}
        ready: {type: string}
        build: {$ref: '#/components/schemas/Build'}
        cpus: {type: integer, description: This and memory_mib are for a create that names no size.}
        memory_mib: {type: integer}
        user: {type: string}
        cwd: {type: string}
        env: {$ref: '#/components/schemas/StringMap'}
        warm_up: {type: string}
        interpreters: {type: object, additionalProperties: {$ref: '#/components/schemas/WarmCells'}}
        pool: {type: boolean}
    Image:
      type: object
      required: [name, version, digest, bytes, state, current, built_in, tenant]
      properties:
        name: {type: string}
        version: {type: string}
        digest: {type: [string, 'null']}
        bytes: {type: integer}
        state: {enum: [importing, ready, failed]}
        current: {type: boolean}
        built_in: {type: boolean}
        tenant: {type: [string, 'null']}
        error: {type: string}
        source: {type: string}
        user: {type: string}
        cwd: {type: string}
        env: {$ref: '#/components/schemas/StringMap'}
        warm_up: {type: string}
        interpreters: {type: object, additionalProperties: {$ref: '#/components/schemas/WarmCells'}}
        pool: {type: boolean}
        start: {type: string}
        ready: {type: string}
        cpus: {type: integer}
        memory_mib: {type: integer}
        build_cache: {type: string, description: The snapshot that the next build of this name starts from.}
        findings: {type: array, items: {$ref: '#/components/schemas/Finding'}}
        waived_by: {type: string}
        created_at: {$ref: '#/components/schemas/Time'}
    Build:
      type: object
      properties:
        dockerfile: {type: string, description: "Its text. By default, the context has it."}
        target: {type: string}
        args: {$ref: '#/components/schemas/StringMap'}
        no_cache: {type: boolean}
        allow: {$ref: '#/components/schemas/Strings', description: "By default, all that the tenant may reach."}
        size: {type: string}
        disk_bytes: {type: integer}
    LogLine:
      type: object
      required: [number, time, text]
      properties:
        number: {type: integer}
        time: {$ref: '#/components/schemas/Time'}
        text: {type: string}
    Finding:
      type: object
      required: [kind, place]
      properties:
        kind: {type: string}
        place: {type: string}
    NewVolume:
      type: object
      required: [name]
      properties:
        name: {type: string}
        size_bytes: {type: integer, description: To which a writer can fill it.}
    Volume:
      type: object
      required: [name, id, bytes, created_at]
      properties:
        name: {type: string}
        id: {type: integer, description: Of its last committed version.}
        bytes: {type: integer}
        size_bytes: {type: integer}
        writer: {type: string, description: The session that writes to it.}
        created_at: {$ref: '#/components/schemas/Time'}
    Tenant:
      type: object
      properties:
        max_concurrent: {type: integer}
        requests_per_s: {type: integer}
        max_open_requests: {type: integer}
        audit_bytes_per_day: {type: integer}
        images: {$ref: '#/components/schemas/Strings'}
        sizes: {$ref: '#/components/schemas/Strings'}
        max_cpus: {type: [integer, 'null'], description: Null means that of its largest size.}
        max_memory_mib: {type: [integer, 'null'], description: Null means that of its largest size.}
        max_timeout_s: {type: number}
        max_lifetime_s: {type: [number, 'null']}
        max_idle_timeout_s: {type: [number, 'null']}
        max_exec_timeout_s: {type: [number, 'null']}
        max_output_bytes: {type: [integer, 'null']}
        limits: {$ref: '#/components/schemas/Limits'}
        volume_bytes: {type: integer}
        image_bytes: {type: integer}
        snapshot_bytes: {type: integer}
        max_snapshot_ttl_s: {type: [number, 'null']}
        max_paused: {type: integer}
        paused_ttl_s: {type: [number, 'null']}
        monthly_budget: {type: [number, 'null'], description: In the currency of the host's prices.}
        require_kvm: {type: boolean}
        public_previews: {type: boolean}
        sudo: {type: boolean}
        tier: {type: string, description: Of the hosts that run its sessions in a fleet.}
        priority: {enum: [low, normal]}
        network: {$ref: '#/components/schemas/NetworkCeiling'}
        broker_scopes: {$ref: '#/components/schemas/Strings'}
        abuse: {$ref: '#/components/schemas/AbusePolicy'}
        defaults: {$ref: '#/components/schemas/NewSession'}
        name: {type: string, readOnly: true}
        created_at: {type: string, format: date-time, readOnly: true}
        sessions: {type: integer, readOnly: true}
        paused_sessions: {type: integer, readOnly: true}
        stored_bytes: {type: integer, readOnly: true}
        flagged: {type: boolean, readOnly: true}
        flag: {type: [object, 'null'], readOnly: true}
        given: {type: array, items: {type: string}, readOnly: true, description: The settings that the policy has. The others are defaults.}
        dropped: {type: array, items: {type: string}, readOnly: true, description: What the policy had set before this PUT and no longer does.}
    NetworkCeiling:
      type: object
      properties:
        allow: {$ref: '#/components/schemas/Strings'}
        gvisor_allow: {$ref: '#/components/schemas/Strings'}
    AbusePolicy:
      type: object
      properties:
        mining: {enum: [kill, report, 'off']}
        mining_cpu_percent: {type: integer}
        mining_duration_s: {type: integer}
        exhaustion: {enum: [kill, report, 'off']}
        exhaustion_hits: {type: integer}
        exhaustion_window_s: {type: integer}
        scanning: {enum: [kill, report, 'off']}
        scanning_destinations: {type: integer}
        scanning_window_s: {type: integer}
        file_sharing: {enum: [kill, report, 'off']}
    NewToken:
      type: object
      properties:
        role: {enum: [tenant, admin, metrics]}
        tenants: {$ref: '#/components/schemas/Strings'}
        expires_at: {type: string}
        name: {type: string}
    Token:
      type: object
      required: [id, name, role, tenants, created_at, expires_at]
      properties:
        id: {type: string}
        name: {type: [string, 'null']}
        role: {enum: [tenant, admin, metrics]}
        tenants: {$ref: '#/components/schemas/Strings'}
        created_at: {$ref: '#/components/schemas/Time'}
        expires_at: {anyOf: [{$ref: '#/components/schemas/Time'}, {type: 'null'}]}
        token: {type: string}
    Identity:
      type: object
      required: [id, name, role, tenants, expires_at]
      properties:
        id: {type: string, description: The actor in the audit.}
        name: {type: [string, 'null']}
        role: {enum: [tenant, admin]}
        tenants: {$ref: '#/components/schemas/Strings'}
        expires_at: {anyOf: [{$ref: '#/components/schemas/Time'}, {type: 'null'}]}
    Providers:
      type: object
      required: [providers]
      properties:
        providers: {type: array, items: {$ref: '#/components/schemas/Provider'}}
    Provider:
      type: object
      required: [name, client_id, scopes]
      properties:
        name: {type: string}
        client_id: {type: string}
        scopes: {type: string}
        authorization_url: {type: string}
        error: {type: string, description: Why there is no authorization_url.}
    SignInLink:
      type: object
      required: [code, path, expires_at]
      properties:
        code: {type: string}
        path: {type: string, description: To put after the API's URL.}
        expires_at: {$ref: '#/components/schemas/Time'}
    SignIn:
      type: object
      required: [code]
      properties:
        code: {type: string}
        provider: {type: string, description: This and the rest are for a provider's code.}
        code_verifier: {type: string}
        redirect_uri: {type: string}
    SignedIn:
      type: object
      required: [token, expires_at]
      properties:
        token: {type: string}
        expires_at: {$ref: '#/components/schemas/Time'}
    Reading:
      type: object
      required: [time, cpu_percent, memory_bytes, disk_bytes]
      properties:
        time: {$ref: '#/components/schemas/Time'}
        cpu_percent: {type: integer, description: 100 is one CPU.}
        memory_bytes: {type: integer}
        disk_bytes: {type: integer}
    UsageReport:
      type: object
      required: [from, to, by, items, total]
      properties:
        from: {type: string, format: date}
        to: {type: string, format: date}
        by: {type: string}
        currency: {type: string}
        items: {type: array, items: {$ref: '#/components/schemas/UsageRow'}}
        total: {$ref: '#/components/schemas/UsageRow'}
        unanswered: {type: array, items: {type: string}, description: "In a fleet, the hosts that count as of their last export."}
    UsageRow:
      type: object
      required: [sessions, vcpu_seconds, gib_seconds, cpu_seconds, egress_bytes, download_bytes, stored_bytes, stored_gib_days]
      properties:
        key: {type: [string, 'null'], description: Null for what has no image or lacks the label.}
        sessions: {type: integer, description: That began in the period.}
        vcpu_seconds: {type: number}
        gib_seconds: {type: number}
        cpu_seconds: {type: number, description: That were really used.}
        egress_bytes: {type: integer}
        download_bytes: {type: integer}
        stored_bytes: {type: integer, description: The most on any day.}
        stored_gib_days: {type: number}
        cost: {type: number, description: If the config has prices.}
    LifecycleEvent:
      type: object
      required: [id, type, timestamp, data]
      properties:
        id: {type: string, description: An event that comes twice has the same.}
        type: {type: string, description: Such as session.ended.}
        timestamp: {$ref: '#/components/schemas/Time'}
        data: {type: object, description: "The session, its tenant and its host, and the other fields of the audit's record."}
    NewWebhook:
      type: object
      required: [url]
      properties:
        url: {type: string}
        types: {$ref: '#/components/schemas/Strings', description: By default all.}
        new_secret: {type: boolean}
    Webhook:
      type: object
      required: [name, url, created_at]
      properties:
        name: {type: string}
        url: {type: string}
        types: {$ref: '#/components/schemas/Strings'}
        created_at: {$ref: '#/components/schemas/Time'}
        secret: {type: string, description: Only in the reply that makes it.}
        failing_since: {$ref: '#/components/schemas/Time'}
        error: {type: string, description: Of the last try by the host that answers.}
    AuditRecord:
      type: object
      description: Each kind has more fields of its own.
      required: [number, hash]
      additionalProperties: true
      properties:
        number: {type: integer}
        hash: {type: string}
        recorded_by: {type: string, description: "In a search of a fleet, the host. It is no part of the record."}
        time: {$ref: '#/components/schemas/Time'}
        kind: {type: string}
        actor: {type: string}
        tenant: {type: [string, 'null']}
        session: {type: [string, 'null']}
    Host:
      type: object
      required: [host, time, isolation, isolation_reason, versions, draining, egress_cut, capacity, pools]
      properties:
        host: {type: string}
        isolation: {enum: [kvm, gvisor]}
        time: {type: string, format: date-time, description: "Its clock, to the microsecond."}
        isolation_reason: {type: string}
        versions: {type: object}
        draining: {type: boolean}
        egress_cut: {type: boolean}
        capacity: {type: object, additionalProperties: {type: integer}, description: "What is promised, and with max_ what can be."}
        pools: {type: array, items: {$ref: '#/components/schemas/Pool'}}
    Checks:
      type: object
      required: [checks]
      properties:
        checks:
          type: array
          items:
            type: object
            required: [name, result, detail]
            properties:
              name: {type: string}
              result: {enum: [ok, warning, failed]}
              detail: {type: string, description: "What was found, and if it is not ok, what to change."}
    Member:
      type: object
      required: [name, state, url, zone, tier, isolation, cpu, version]
      properties:
        name: {type: string}
        state: {enum: [live, cut-off, lost]}
        url: {type: string}
        zone: {type: string}
        tier: {type: string}
        isolation: {enum: [kvm, gvisor]}
        cpu: {type: string, description: Hosts with the same model and features have the same.}
        features: {type: array, items: {type: string}, description: "Under KVM: its CPU's vendor, and what it offers a guest."}
        runsc: {type: array, items: {type: integer}, description: "Under gVisor: the releases that it has."}
        version: {type: string}
        open: {type: boolean, description: "It takes sessions. From here on, only of a live host."}
        draining: {type: boolean}
        room: {type: integer, description: For more sessions of the default size.}
        sessions: {type: integer, description: Paused ones too.}
        pool: {type: integer, description: Warm sandboxes.}
        staging: {type: integer, description: Images and volumes that are yet to arrive.}
    Pool:
      type: object
      required: [image, size, ready, starting, target]
      properties:
        image: {type: string}
        size: {type: string}
        ready: {type: integer}
        starting: {type: integer}
        target: {type: integer}
    Blocked:
      type: object
      required: [entry]
      properties:
        entry: {type: string}
