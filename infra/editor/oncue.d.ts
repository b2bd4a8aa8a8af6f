// The globals of an oncue script. Every call is synchronous.

declare namespace Oncue {
  interface Api {
    /** The action's `params`, and the trigger's `payload` or, under a hook, its `event`. */
    readonly params: { payload?: any; event?: any; [name: string]: any };
    /** Facts about this run. */
    readonly context: Context;
    /** The run's log. */
    readonly log: Log;
    /** A value from `settings` in oncue.yaml, or null. `"a.b"` also finds `b` inside `a`. */
    setting(key: string): any;
    /** A secret's value. Throws unless it is listed under `secrets` in oncue.yaml and has one. */
    secret(name: string): string;
    /** Loads a CommonJS or JSON document. A path with a leading `.` is relative to the script. */
    require(path: string): any;
    readonly doc: {
      /** A document's text, by its path from the project's root. Throws if there is none. */
      read(path: string): string;
    };
    readonly tools: {
      /** Calls a tool and gives its result. Throws an {@link OncueError} if it fails. */
      call<Name extends keyof Tools>(
        name: Name,
        ...params: Parameters<Tools[Name]>
      ): ReturnType<Tools[Name]>;
      /** The tools that this script may call. */
      list(): { name: keyof Tools; description: string; schema: object; spawns: boolean }[];
    };
    readonly lightllm: {
      /** Asks a model, and gives JSON that matches `schema`. */
      call(params: Question & { schema: object | boolean }): any;
      /** Asks a model, and gives its answer as text. */
      call(params: Question): { text: string };
    };
    readonly crypto: {
      /** The digest of `text`, in hex by default. */
      hash(algorithm: Algorithm, text: string, encoding?: Encoding): string;
      /** The HMAC of `text`, in hex by default. */
      hmac(algorithm: Algorithm, key: string, text: string, encoding?: Encoding): string;
      /** A random UUID. */
      uuid(): string;
    };
    readonly base64: {
      /** Encodes the UTF-8 bytes of `text`. */
      encode(text: string): string;
      /** Takes either alphabet. Throws unless the bytes are UTF-8. */
      decode(text: string): string;
    };
    readonly csv: {
      /** Every row as an array of text. */
      parse(text: string, options: CsvOptions & { header: false }): string[][];
      /** The rows as objects, keyed by the first row. */
      parse(text: string, options?: CsvOptions): Record<string, string>[];
      /** Writes rows that are objects or arrays. */
      stringify(rows: readonly object[], options?: CsvWriteOptions): string;
    };
  }

  interface Context {
    runId: string;
    /** 1 at first; each retry or restart after a crash adds one. */
    attempt: number;
    project: string;
    /** The name that the run is recorded under. */
    runAs: string | null;
    /** What started the run, such as `event:<name>`, `scheduler:<name>`, `hook:<name>` or `http`. */
    trigger: string;
    source: "webhook" | "github" | "cron" | "http" | "mcp" | "hook" | "workflow" | "tool";
    /** Only a script in a workflow or an agent is `PROCESS_SCOPED`: it may start work and change workspaces. */
    scope: "TRIGGER_SCOPED" | "PROCESS_SCOPED";
    /** The files that came with the trigger, without their bytes. */
    attachments: Attachment[];
    /** The tick's time in UTC, if a schedule started the run. */
    scheduledAt?: string;
  }

  interface Attachment {
    id: string;
    runId: string;
    mediaType: string;
    filename: string | null;
    /** In bytes. */
    size: number;
    createdAt: string;
  }

  /** What a failed tool, model call, document or secret throws. The failure's other fields are on it too. */
  interface OncueError extends Error {
    name: "OncueError";
    outcome: Exclude<Outcome, "success">;
    /** How long the service asked to be left alone. */
    retryAfterSeconds?: number;
    [field: string]: any;
  }

  type Outcome =
    | "success"
    | "business_error"
    | "technical_error"
    | "timeout"
    | "permission_error"
    | "agent_error"
    | "human_rejected"
    | "cancelled"
    | "failure";

  interface Question {
    prompt: string;
    /** One of `models` in oncue.yaml; `default` by default. */
    model?: string;
  }

  /** The parameters and result of each tool. `process_create_delegate` waits, so no script can call it. */
  interface Tools {
    http_request(params: HttpRequest): HttpReply;
    /** `wait: false` only queues the event. */
    lambda_invoke(params: { connection: string; function: string; payload?: unknown; wait?: boolean }): {
      payload: any;
    };
    s3_get(params: S3Object): Required<Content> & { contentType: string | null; size: number };
    s3_put(params: S3Object & Content & { contentType?: string }): { etag: string | null };
    sqs_send(params: SqsMessage): { messageId: string };
    /** Only a document that `doc_write` wrote has a `version`. */
    doc_read(params: { path: string }): Required<Content> & { path: string; version?: number };
    doc_list(params?: { prefix?: string }): { documents: FileInfo[] };
    /** With `ifVersion`, throws unless the document has that version; 0 means that there must be none. */
    doc_write(params: Content & { path: string; ifVersion?: number }): FileInfo & { version: number };
    /** Gives `files` with a `dirName`, and `workspaces` without. */
    workspace_list(params?: { dirName?: string; path?: string }): {
      files?: (FileInfo & { kind: "file" | "executable" | "link" })[];
      workspaces?: string[];
    };
    workspace_read(params: { dirName: string; path: string }): Required<Content> & { path: string };
    artifact_read(params: { id: string }): Attachment & Required<Content>;
    artifact_write(params: Content & { filename?: string; mediaType?: string }): Attachment;
    run_get(params: { id: string }): Run;
    scheduler_list(params?: Page): Page & { schedules: Definition[] };
    event_list(params?: Page): Page & { events: Definition[] };
    hook_list(params?: Page): Page & { hooks: Definition[] };

    // The rest are for `PROCESS_SCOPED` scripts only.
    workspace_create(params: { dirName: string }): { dirName: string; created: boolean };
    workspace_write(params: Content & { dirName: string; path: string }): FileInfo;
    /** Deletes the file or folder at `path`, or with `all: true` the whole workspace. */
    workspace_delete(
      params: { dirName: string } & ({ path: string; all?: never } | { all: true; path?: never }),
    ): { deleted: boolean };
    script_run_doc(params: ScriptRun): any;
    script_run_workspace(params: ScriptRun & { dirName: string }): any;
    process_create(params: AgentStart): { runId: string };
    workflow_start(params: WorkflowStart): { runId: string; deduplicated: boolean };
    scheduler_create(params: Define): Changed;
    scheduler_update(params: Define): Changed;
    scheduler_delete(params: { name: string }): Changed;
    event_create(params: Define): Changed;
    event_update(params: Define): Changed;
    event_delete(params: { name: string }): Changed;
    hook_create(params: Define): Changed;
    hook_update(params: Define): Changed;
    hook_delete(params: { name: string }): Changed;
  }

  /** A file's bytes. Those that are not UTF-8 text are in base64. */
  interface Content {
    content: string;
    encoding?: "utf8" | "base64";
  }

  interface FileInfo {
    path: string;
    /** In bytes. */
    size: number;
  }

  /** At most one of `body`, `json` and `form`. */
  interface HttpRequest {
    /** Its host must be among `allowHosts`, or be the connection's. */
    url: string;
    /** GET, or POST if there is a body. */
    method?: string;
    /** A list repeats its name, and null is left out. */
    query?: Record<string, unknown>;
    headers?: Record<string, unknown>;
    body?: string;
    json?: unknown;
    form?: Record<string, unknown>;
    /** One of `connections` in oncue.yaml, to sign in with. */
    connection?: string;
    timeoutSeconds?: number;
    /** Gives a 4xx or 5xx as a reply, and does not throw. */
    anyStatus?: boolean;
  }

  interface HttpReply {
    status: number;
    /** By lower-case name. */
    headers: Record<string, string>;
    body: string;
    /** Set if the body is not UTF-8 text. */
    encoding?: "base64";
    /** Set if the body is JSON. */
    json?: any;
  }

  interface S3Object {
    /** A connection of type `aws`. */
    connection: string;
    bucket: string;
    key: string;
    region?: string;
  }

  interface SqsMessage {
    /** A connection of type `aws`. */
    connection: string;
    queueUrl: string;
    /** Text is sent as it is, and anything else as JSON. */
    body: unknown;
    delaySeconds?: number;
    /** For a FIFO queue. */
    groupId?: string;
    /** For a FIFO queue. */
    deduplicationId?: string;
  }

  /** A run, as the API shows it. */
  interface Run {
    id: string;
    status: "queued" | "running" | "waiting" | "interrupted" | "completed" | "failed" | "cancelled" | "skipped";
    outcome: Outcome | null;
    output?: any;
    envelope: { target: string; trigger: string; payload?: any; attachments: Attachment[]; [field: string]: any };
    [field: string]: any;
  }

  interface ScriptRun {
    path: string;
    params?: object;
    timeoutSeconds?: number;
  }

  /** Exactly one of `recipe` and `engineOverride`. */
  interface AgentStart {
    recipe?: string;
    /** `params` then has the agent's `instructions`. */
    engineOverride?: "agent" | "single";
    initialMessage?: string;
    params?: object;
    payload?: unknown;
    /** Joins the agent's instructions. */
    goal?: string;
    title?: string;
    processName?: string;
    /** The agent also gets the earlier runs of this thread. */
    thread?: string;
    inheritContextLevel?: "none" | "summary" | "full";
    /** One of the recipe's `profiles`. */
    connectionProfile?: string;
  }

  interface WorkflowStart {
    name: string;
    params?: object;
    payload?: unknown;
    idempotencyKey?: string;
    concurrencyKey?: string;
  }

  interface Page {
    /** A reply has one if there may be more. Pass it back for the next page. */
    cursor?: string;
  }

  interface Definition {
    name: string;
    description: string | null;
    enabled: boolean;
    target: string | null;
    /** Tools change only the definitions that are not from a file. */
    fromFile: boolean;
    /** A schedule's next tick. */
    next: string | null;
  }

  /** The fields of a definition's file stand under `definition`, or beside `name`. */
  interface Define {
    name: string;
    definition?: object;
    [field: string]: unknown;
  }

  interface Changed {
    name: string;
    changed: boolean;
  }

  /** Each call writes one line: its values joined by spaces, with objects as JSON. */
  interface Log {
    debug(...values: unknown[]): void;
    info(...values: unknown[]): void;
    /** The same as `info`. */
    log(...values: unknown[]): void;
    warn(...values: unknown[]): void;
    error(...values: unknown[]): void;
  }

  type Algorithm = "sha1" | "sha256" | "sha384" | "sha512";
  type Encoding = "hex" | "base64" | "base64url";

  interface CsvOptions {
    /** One ASCII character; a comma by default. */
    delimiter?: string;
    /** Whether the first row names the columns; true by default. */
    header?: boolean;
  }

  interface CsvWriteOptions extends CsvOptions {
    /** The columns to write, in order; every key by default. */
    columns?: readonly string[];
    /** Puts `'` before text that a spreadsheet would execute; true by default. */
    escapeFormulas?: boolean;
  }
}

/** The run's input, the project's documents, tools, models, and a small library. */
declare const oncue: Oncue.Api;

/** The same object as `oncue.log`. */
declare const console: Oncue.Log;
