# Files that both a schema and its reader accept, under the name of the schema.
# Between them they use every field that the schemas offer. One word of an enum is enough, since the
# test tries the others. Each example is read again for every change to it, so keep them small.

oncue:
  - {project: shop, owner: ada, kits: [kit], tenant: acme, settings: {}, publicUrl: "https://example.com"}
  - {secrets: [KEY], allowHosts: [example.com], workspaces: [notes], retentionDays: 30, publishEvents: true}
  - tokens: [{id: ci, secret: KEY, permissions: ["run:read"]}]
  - oidc: {issuer: "https://example.com", audience: oncue, permissionsClaim: roles}
  - github: {secret: KEY}
  - models: {a: {provider: anthropic, model: m, secret: KEY, maxTokens: 9, temperature: 1, accepts: [pdf]}}
  - models: {a: {provider: openai, model: m, baseUrl: "https://example.com"}}
  - models: {a: {provider: bedrock, model: m}}
  - connections: {a: {type: bearer, host: example.com, secret: KEY}}
  - connections: {a: {type: basic, host: example.com, secret: KEY, username: ada}}
  - connections: {a: {type: header, host: example.com, secret: KEY, header: X-Key, prefix: Key}}
  - connections:
      a:
        type: oauth2
        host: example.com
        secret: KEY
        tokenUrl: https://example.com/token
        clientId: oncue
        scope: [read]
        audience: api
        authStyle: body
  - connections:
      a: {type: github-app, secret: KEY, appId: "1", installationId: "2", baseUrl: "https://example.com"}
  - connections:
      a: {type: aws, roleArn: "arn:aws:iam::1:role/a", services: [s3], externalId: x, region: eu-west-1}
  - environments: {a: {settings: {}, connections: {}, models: {}, disable: [events/a]}}
  - environments: {a: {allowHosts: [example.com], publicUrl: "https://example.com"}}

events:
  - {auth: none, correlationKey: k, methods: [POST], wait: 1, description: d, enabled: true, createdBy: ada}
  - {auth: none, script: a.js, filter: "true", idempotencyKey: "${bodyHash}"}
  - {auth: none, script: a.js, schema: true}
  - {auth: none, script: a.js, respond: {status: 200, body: ok, wait: 1}}
  - {auth: none, script: a.js, debounce: {period: 1s, maxWait: 1m, key: k}, concurrencyLimit: 1}
  - {auth: none, script: a.js, throttle: {limit: 1, period: 1s, key: k}, rateLimit: {limit: 1, period: 1s}}
  - {auth: none, workflow: a, params: {}, runAs: ada, concurrencyKey: k, thread: t, retry: {}, onCrash: fail}
  - {auth: none, recipe: a, initialMessage: m, processName: p, title: t, goal: g, connectionProfile: c}
  - {auth: none, engineOverride: single, inheritContextLevel: full}
  - {auth: {provider: github, secret: [KEY]}, script: a.js}
  - {auth: {provider: meta, secret: KEY, verifyToken: TOKEN}, script: a.js}
  - auth: {provider: hmac, secret: KEY, header: X-Signature, algorithm: sha1, encoding: hex, prefix: v1=}
    script: a.js

schedules:
  - {cron: "@daily", timezone: UTC, overlap: allow, catchUp: all, payload: {}, script: a.js}
  - {at: "2030-01-01T08:00", script: a.js, description: d, enabled: true, createdBy: ada}
  - {rule: r, workflow: a, params: {}, runAs: ada, concurrencyKey: k, thread: t, retry: {}, onCrash: fail}
  - {rule: r, recipe: a, initialMessage: m, processName: p, title: t, goal: g, connectionProfile: c}
  - {rule: r, engineOverride: single, inheritContextLevel: full}
  - rule: r
    script: {source: workspace, dirName: notes, path: a.js, timeoutSeconds: 9, params: {}, runAs: ada}
  - rule: r
    script: {source: document, path: a.js}
    retry:
      {maxAttempts: 2, on: [timeout], backoffSeconds: 1, multiplier: 2, maxBackoffSeconds: 9, from: start}

hooks:
  - {on: [run.failed], filter: "true", script: a.js, description: d, enabled: true, createdBy: ada}
  - {on: run.failed, workflow: a, params: {}, runAs: ada, concurrencyKey: k, thread: t}
  - {on: run.failed, recipe: a, initialMessage: m, processName: p, title: t, goal: g, connectionProfile: c}
  - {on: run.failed, engineOverride: single, inheritContextLevel: full, retry: {}, onCrash: fail}

recipes:
  - {description: d, model: m, instructions: i, maxSteps: 9, timeoutSeconds: 9}
  - {engine: agent, tools: [doc_read], approve: [doc_read]}
  - {engine: single, tools: []}
  - outputSchema: true
  - profiles: {a: {model: m, instructions: i, maxSteps: 9, timeoutSeconds: 9}}
  - tools: [{name: close, description: d, script: a.js, schema: true}]

  - triggers: [http: {schema: true}]
  - triggers: [http: {description: d, enabled: true, createdBy: ada, concurrencyKey: k, thread: t}]
  - triggers: [http: {retry: {}, onCrash: fail, params: {}, runAs: ada, inheritContextLevel: full}]
  - triggers: [http: {initialMessage: m, processName: p, title: t, goal: g, connectionProfile: c}]

  - triggers:
      cron: {expression: "@daily", timezone: UTC, overlap: allow, catchUp: all, payload: {}}
  - triggers:
      cron:
        {expression: "@daily", description: d, enabled: true, createdBy: ada, concurrencyKey: k, thread: t,
         retry: {}, onCrash: fail, params: {}, runAs: ada, inheritContextLevel: full,
         initialMessage: m, processName: p, title: t, goal: g, connectionProfile: c}

  - triggers:
      webhook: {path: /a, auth: none, schema: true, filter: "true", idempotencyKey: "${bodyHash}"}
  - triggers:
      webhook:
        {path: /a, auth: none, methods: POST, respond: {}, wait: 1, concurrencyLimit: 1,
         debounce: {period: 1s}, throttle: {limit: 1, period: 1s}, rateLimit: {limit: 1, period: 1s}}
  - triggers:
      webhook:
        {path: /a, auth: none, description: d, enabled: true, createdBy: ada, concurrencyKey: k, thread: t,
         retry: {}, onCrash: fail, params: {}, runAs: ada, inheritContextLevel: full,
         initialMessage: m, processName: p, title: t, goal: g, connectionProfile: c}

  - triggers:
      github: {events: issues, schema: true, filter: "true", idempotencyKey: "${bodyHash}"}
  - triggers:
      github:
        {events: [issues], id: a, bots: true, concurrencyLimit: 1,
         debounce: {period: 1s}, throttle: {limit: 1, period: 1s}, rateLimit: {limit: 1, period: 1s}}
  - triggers:
      github:
        {events: issues, description: d, enabled: true, createdBy: ada, concurrencyKey: k, thread: t,
         retry: {}, onCrash: fail, params: {}, runAs: ada, inheritContextLevel: full,
         initialMessage: m, processName: p, title: t, goal: g, connectionProfile: c}

workflows:
  - description: d
    start: z
    parameters: {a: {type: string, required: true, description: d}, b: {default: x}}
    bounds: {maxWallclockSeconds: 9, maxTaskSpawns: 9}
    allowedTools: [doc_read]
    states: {z: {type: terminal}}
  - start: a
    states:
      a:
        {type: terminal, outcome: failure, result: r,
         description: d, timeoutSeconds: 9, storeAs: s, retry: {}, on: {technical_error: a}, catch: {}}
  - start: a
    states:
      a:
        {type: script_task, source: workspace, dirName: notes, path: a.js, params: {}, runAs: ada,
         description: d, timeoutSeconds: 9, storeAs: s, retry: {}, onCrash: fail, on: {success: z},
         catch: {any: z, interrupted: z, technical_error: z}}
      z: {type: terminal}
  - start: a
    states:
      a: {type: script_task, script: a.js, on: {success: z}}
      z: {type: terminal}
  - start: a
    states:
      a:
        {type: agent_task, recipe: a, params: {}, runAs: ada,
         initialMessage: m, processName: p, title: t, goal: g, connectionProfile: c, on: {success: z}}
      z: {type: terminal}
  - start: a
    states:
      a:
        {type: agent_task, engineOverride: single, inheritContextLevel: full, releaseKey: true,
         description: d, timeoutSeconds: 9, storeAs: s, retry: {}, onCrash: fail, on: {success: z},
         catch: {agent_error: z}}
      z: {type: terminal}
  - start: a
    states:
      a:
        {type: workflow_task, workflow: b, params: {}, runAs: ada, releaseKey: true,
         description: d, timeoutSeconds: 9, storeAs: s, retry: {}, onCrash: fail, on: {success: z},
         catch: {cancelled: z}}
      z: {type: terminal}
  - start: a
    states:
      a:
        {type: shell_task, run: ls, dirName: notes, env: {A: a, B: {secret: KEY}},
         description: d, timeoutSeconds: 9, storeAs: s, retry: {}, onCrash: fail, on: {success: z},
         catch: {business_error: z}}
      z: {type: terminal}
  - start: a
    states:
      a:
        {type: tool_task, tool: doc_list, params: {},
         description: d, timeoutSeconds: 9, storeAs: s, retry: {}, onCrash: fail, on: {success: z},
         catch: {permission_error: z}}
      z: {type: terminal}
  - start: a
    states:
      a:
        {type: tool_task, tool: process_create_delegate, releaseKey: true,
         timeoutSeconds: 9, on: {success: z}}
      z: {type: terminal}
  - start: a
    states:
      a:
        {type: gate_task, inbox: {kind: APPROVAL, title: t, body: b, assignedTo: ada}, releaseKey: true,
         description: d, timeoutSeconds: 9, storeAs: s, retry: {}, on: {approved: z},
         catch: {human_rejected: z}}
      z: {type: terminal}
  - start: a
    states:
      a: {type: gate_task, inbox: {kind: DECISION, title: t, options: [now, later]}, on: {now: z}}
      z: {type: terminal}
  - start: a
    states:
      a:
        {type: timer_task, duration: 1s, releaseKey: true,
         description: d, timeoutSeconds: 9, storeAs: s, retry: {}, on: {fired: z}, catch: {}}
      z: {type: terminal}
  - start: a
    states:
      a:
        {type: wait_task, event: paid, key: k, releaseKey: true,
         description: d, timeoutSeconds: 9, storeAs: s, retry: {}, on: {received: z}, catch: {timeout: z}}
      z: {type: terminal}
  - start: a
    states:
      a:
        {type: condition_task, transitions: [{if: "true", to: z}, {else: z}],
         description: d, timeoutSeconds: 9, storeAs: s, retry: {}, on: {}, catch: {}}
      z: {type: terminal}
  - start: a
    states:
      a:
        {type: map_task, items: [], workflow: b, params: {}, runAs: ada, releaseKey: true,
         maxConcurrency: 2, batchSize: 2, toleratedFailures: 1,
         description: d, timeoutSeconds: 9, storeAs: s, retry: {}, onCrash: fail, on: {success: z},
         catch: {failure: z}}
      z: {type: terminal}

tests:
  - {trigger: events/a, payload: {}, headers: {a: b}, secrets: {KEY: k}, expect: {status: completed}}
  - trigger: workflows/a
    name: n
    now: "2030-01-01T08:00:00Z"
    payloadFile: a.json
    params: {}
    expect: {outcome: success, output: {}, took: 1s, runs: 1, failedRuns: 0}
  - trigger: events/a
    expect:
      states: [a]
      reply: {status: 200, body: ok}
      tools: [{tool: doc_read, outcome: success, error: null}]
      requests: [{method: GET, url: u, query: {}, headers: {}, body: b, json: {}, form: {}}]
  - trigger: events/a
    deliveries:
      - {after: 1s, trigger: events/a, payload: {}, headers: {}}
      - {trigger: workflows/a, payloadFile: a.json, params: {}}
    expect: {runs: 1}
  - trigger: events/a
    answers: [{after: 1s, approved: true}, {choice: now}, {text: t}]
    shell: [{exitCode: 0, stdout: o, stderr: e}]
    expect: {runs: 1}
  - trigger: events/a
    http: [{url: u, method: GET, status: 200, headers: {}, json: {}, times: 1}, {url: u, body: b}]
    models: [{text: t, calls: [{tool: doc_read, arguments: {}}]}, {json: {}}]
    expect: {runs: 1}
