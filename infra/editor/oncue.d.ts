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

  /** A run, as the API shows it. */
  interface Run {
    id: string;
    status: "queued" | "running" | "waiting" | "interrupted" | "completed" | "failed" | "cancelled" | "skipped";
    outcome: Outcome | null;
    output?: any;
    envelope: { target: string; trigger: string; payload?: any; attachments: Attachment[]; [field: string]: any };
    [field: string]: any;
  }

  /** A file that came with a trigger, without its bytes. */
  type Attachment = Artifact;

  /** A file's bytes. Those that are not UTF-8 text are in base64. */
  type Content = Pick<ArtifactWrite, "content" | "encoding">;

  /** Where an object is in S3. */
  type S3Object = S3Get;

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

  // Generated from the tools' Rust types, up to the end mark. Do not edit.

  /** The parameters and the result of each tool that a script can call. */
  interface Tools {
    /** Sends an HTTP request. Gives status, headers, body and, if the body is JSON, json. */
    http_request(params: HttpRequest): HttpReply;
    /** Invokes a Lambda function. Gives its result as payload. */
    lambda_invoke(params: LambdaInvoke): LambdaReply;
    /** Reads an object from S3. Gives content, encoding, contentType and size. */
    s3_get(params: S3Get): S3Content;
    /** Writes an object to S3. */
    s3_put(params: S3Put): S3Written;
    /** Sends a message to an SQS queue. */
    sqs_send(params: SqsMessage): SqsSent;
    /** Reads one of the project's documents. Gives content, encoding and, for one that doc_write wrote, version. */
    doc_read(params: DocRead): DocContent;
    /** Lists the project's documents. */
    doc_list(params?: DocList): DocListing;
    /** Writes a document that later runs can read. */
    doc_write(params: DocWrite): DocWritten;
    /** Makes a workspace, unless it exists. For `PROCESS_SCOPED` scripts only. */
    workspace_create(params: WorkspaceCreate): WorkspaceCreated;
    /** Lists a workspace's files, or without dirName the workspaces. */
    workspace_list(params?: WorkspaceList): WorkspaceListing;
    /** Reads a workspace's file. Gives content and encoding. */
    workspace_read(params: WorkspaceRead): WorkspaceContent;
    /** Writes a file to a workspace. For `PROCESS_SCOPED` scripts only. */
    workspace_write(params: WorkspaceWrite): FileInfo;
    /** Deletes a file or folder of a workspace, or with all the whole workspace. For `PROCESS_SCOPED` scripts only. */
    workspace_delete(params: WorkspaceDelete & ({ path: string; all?: never } | { all: true; path?: never })): WorkspaceDeleted;
    /** Reads an attachment or another artifact. Gives content and encoding. */
    artifact_read(params: ArtifactRead): ArtifactContent;
    /** Adds a file to this run's artifacts. */
    artifact_write(params: ArtifactWrite): Artifact;
    /** Gives a run, with its status, payload and output. */
    run_get(params: RunGet): Run;
    /** Runs one of the project's scripts as part of this run. Gives its output. For `PROCESS_SCOPED` scripts only. */
    script_run_doc(params: ScriptRun): any;
    /** Runs one of a workspace's scripts as part of this run. Gives its output. For `PROCESS_SCOPED` scripts only. */
    script_run_workspace(params: WorkspaceScriptRun): any;
    /** Starts an agent, which goes on by itself. Gives its runId. For `PROCESS_SCOPED` scripts only. */
    process_create(params?: AgentStart): AgentStarted;
    /** Starts a workflow, which goes on by itself. Gives its runId. For `PROCESS_SCOPED` scripts only. */
    workflow_start(params: WorkflowStart): WorkflowStarted;
    /** Lists the project's schedules. Gives a cursor if there may be more. */
    scheduler_list(params?: Page): ScheduleListing;
    /** Adds a definition to the project's schedules. For `PROCESS_SCOPED` scripts only. */
    scheduler_create(params: Define): Changed;
    /** Replaces one of the schedules that were created at run time. For `PROCESS_SCOPED` scripts only. */
    scheduler_update(params: Define): Changed;
    /** Deletes one of the schedules that were created at run time. For `PROCESS_SCOPED` scripts only. */
    scheduler_delete(params: Named): Changed;
    /** Lists the project's events. Gives a cursor if there may be more. */
    event_list(params?: Page): EventListing;
    /** Adds a definition to the project's events. For `PROCESS_SCOPED` scripts only. */
    event_create(params: Define): Changed;
    /** Replaces one of the events that were created at run time. For `PROCESS_SCOPED` scripts only. */
    event_update(params: Define): Changed;
    /** Deletes one of the events that were created at run time. For `PROCESS_SCOPED` scripts only. */
    event_delete(params: Named): Changed;
    /** Lists the project's hooks. Gives a cursor if there may be more. */
    hook_list(params?: Page): HookListing;
    /** Adds a definition to the project's hooks. For `PROCESS_SCOPED` scripts only. */
    hook_create(params: Define): Changed;
    /** Replaces one of the hooks that were created at run time. For `PROCESS_SCOPED` scripts only. */
    hook_update(params: Define): Changed;
    /** Deletes one of the hooks that were created at run time. For `PROCESS_SCOPED` scripts only. */
    hook_delete(params: Named): Changed;
  }

  /** Sends an HTTP request. Gives status, headers, body and, if the body is JSON, json. */
  interface HttpRequest {
    /** GET, or POST if there is a body. */
    method?: string;
    /** Its host must be among allowHosts, or be the connection's. */
    url: string;
    /** Added to the URL, escaped. */
    query?: Record<string, unknown>;
    /** By name. */
    headers?: Record<string, unknown>;
    /** Sent as it is. */
    body?: string;
    /** Sent as JSON. */
    json?: unknown;
    /** Sent as a form. */
    form?: Record<string, unknown>;
    /** The name of a connection to sign in with. */
    connection?: string;
    timeoutSeconds?: number;
    /** Give a 4xx or 5xx as a reply, and not as a failure. */
    anyStatus?: boolean;
  }

  /** Invokes a Lambda function. Gives its result as payload. */
  interface LambdaInvoke {
    /** The name of a connection of type aws. */
    connection: string;
    /** A name or ARN. */
    function: string;
    payload?: unknown;
    /** false only queues the event. */
    wait?: boolean;
  }

  /** Reads an object from S3. Gives content, encoding, contentType and size. */
  interface S3Get {
    /** The name of a connection of type aws. */
    connection: string;
    bucket: string;
    key: string;
    /** Of the bucket. */
    region?: string;
  }

  /** Writes an object to S3. */
  interface S3Put {
    /** The name of a connection of type aws. */
    connection: string;
    bucket: string;
    key: string;
    /** Of the bucket. */
    region?: string;
    /** Such as text/csv. */
    contentType?: string;
    content: string;
    /** Of `content`; utf8 unless given. */
    encoding?: "utf8" | "base64";
  }

  /** Sends a message to an SQS queue. */
  interface SqsMessage {
    /** The name of a connection of type aws. */
    connection: string;
    /** The queue. */
    queueUrl: string;
    /** Text is sent as it is, and anything else as JSON. */
    body: unknown;
    delaySeconds?: number;
    /** For a FIFO queue. */
    groupId?: string;
    /** For a FIFO queue. */
    deduplicationId?: string;
  }

  /** Reads one of the project's documents. Gives content, encoding and, for one that doc_write wrote, version. */
  interface DocRead {
    /** From the project's folder. */
    path: string;
  }

  /** Lists the project's documents. */
  interface DocList {
    /** Only paths that start with this. */
    prefix?: string;
  }

  /** Writes a document that later runs can read. */
  interface DocWrite {
    /** Not a file's, and not a definition's. */
    path: string;
    /** Write only if the document has this version; 0 if there must be none. */
    ifVersion?: number;
    content: string;
    /** Of `content`; utf8 unless given. */
    encoding?: "utf8" | "base64";
  }

  /** Makes a workspace, unless it exists. */
  interface WorkspaceCreate {
    /** The workspace's name. */
    dirName: string;
  }

  /** Lists a workspace's files, or without dirName the workspaces. */
  interface WorkspaceList {
    /** The workspace's name. */
    dirName?: string;
    /** Inside the workspace. */
    path?: string;
  }

  /** Reads a workspace's file. Gives content and encoding. */
  interface WorkspaceRead {
    /** The workspace's name. */
    dirName: string;
    /** Inside the workspace. */
    path: string;
  }

  /** Writes a file to a workspace. */
  interface WorkspaceWrite {
    /** The workspace's name. */
    dirName: string;
    /** Inside the workspace. */
    path: string;
    content: string;
    /** Of `content`; utf8 unless given. */
    encoding?: "utf8" | "base64";
  }

  /** Deletes a file or folder of a workspace, or with all the whole workspace. */
  interface WorkspaceDelete {
    /** The workspace's name. */
    dirName: string;
    /** Inside the workspace. */
    path?: string;
    /** In place of path. */
    all?: boolean;
  }

  /** Reads an attachment or another artifact. Gives content and encoding. */
  interface ArtifactRead {
    /** Such as <runId>.0000. */
    id: string;
  }

  /** Adds a file to this run's artifacts. */
  interface ArtifactWrite {
    filename?: string;
    /** Such as text/csv. */
    mediaType?: string;
    content: string;
    /** Of `content`; utf8 unless given. */
    encoding?: "utf8" | "base64";
  }

  /** Gives a run, with its status, payload and output. */
  interface RunGet {
    /** The run's id. */
    id: string;
  }

  /** Runs one of the project's scripts as part of this run. Gives its output. */
  interface ScriptRun {
    /** Of a .js file. */
    path: string;
    params?: object;
    timeoutSeconds?: number;
  }

  /** Runs one of a workspace's scripts as part of this run. Gives its output. */
  interface WorkspaceScriptRun {
    /** The workspace's name. */
    dirName: string;
    /** Of a .js file. */
    path: string;
    params?: object;
    timeoutSeconds?: number;
  }

  /** Exactly one of `recipe` and `engineOverride`. */
  interface AgentStart {
    /** The agent to start. */
    recipe?: string;
    /** In place of a recipe; params then has instructions. */
    engineOverride?: "agent" | "single";
    /** What to tell it. */
    initialMessage?: string;
    params?: object;
    payload?: unknown;
    /** Joins its instructions. */
    goal?: string;
    /** Labels the run. */
    title?: string;
    /** Labels the run. */
    processName?: string;
    /** It also gets the earlier runs of this thread. */
    thread?: string;
    /** How much of your conversation it gets. */
    inheritContextLevel?: "none" | "summary" | "full";
    /** One of its recipe's profiles. */
    connectionProfile?: string;
  }

  /** Starts a workflow, which goes on by itself. Gives its runId. */
  interface WorkflowStart {
    /** A workflow. */
    name: string;
    params?: object;
    payload?: unknown;
    idempotencyKey?: string;
    concurrencyKey?: string;
  }

  interface Page {
    /** From the page before. */
    cursor?: string;
  }

  /** The fields of a definition's file stand under `definition`, or beside `name`. */
  interface Define {
    /** Its name. */
    name: string;
    definition?: object;
    [field: string]: unknown;
  }

  interface Named {
    /** Its name. */
    name: string;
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

  interface LambdaReply {
    payload: any;
  }

  interface S3Content {
    contentType: string | null;
    /** In bytes. */
    size: number;
    content: string;
    /** Of `content`; utf8 unless given. */
    encoding: "utf8" | "base64";
  }

  interface S3Written {
    etag: string | null;
  }

  interface SqsSent {
    messageId: string;
  }

  interface DocContent {
    path: string;
    /** Only a document that `doc_write` wrote has one. */
    version?: number;
    content: string;
    /** Of `content`; utf8 unless given. */
    encoding: "utf8" | "base64";
  }

  interface DocListing {
    documents: FileInfo[];
  }

  /** A document, or a file of a workspace. */
  interface FileInfo {
    path: string;
    /** In bytes. */
    size: number;
  }

  interface DocWritten {
    path: string;
    /** In bytes. */
    size: number;
    version: number;
  }

  interface WorkspaceCreated {
    dirName: string;
    created: boolean;
  }

  /** Has `files` for a call with a `dirName`, and `workspaces` for one without. */
  interface WorkspaceListing {
    files?: WorkspaceEntry[];
    workspaces?: string[];
  }

  interface WorkspaceEntry {
    path: string;
    /** In bytes. */
    size: number;
    kind: "file" | "executable" | "link";
  }

  interface WorkspaceContent {
    path: string;
    content: string;
    /** Of `content`; utf8 unless given. */
    encoding: "utf8" | "base64";
  }

  interface WorkspaceDeleted {
    /** Whether there was anything to delete. */
    deleted: boolean;
  }

  /** An artifact with its bytes. */
  interface ArtifactContent {
    id: string;
    runId: string;
    mediaType: string;
    filename: string | null;
    size: number;
    createdAt: string;
    content: string;
    /** Of `content`; utf8 unless given. */
    encoding: "utf8" | "base64";
  }

  /** What users see of a file. */
  interface Artifact {
    id: string;
    runId: string;
    mediaType: string;
    filename: string | null;
    size: number;
    createdAt: string;
  }

  interface AgentStarted {
    runId: string;
  }

  interface WorkflowStarted {
    runId: string;
    /** Whether `runId` is an earlier run with the same `idempotencyKey`. */
    deduplicated: boolean;
  }

  interface ScheduleListing {
    schedules: Definition[];
    /** Set if there may be more. Pass it back for the next page. */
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

  interface Changed {
    name: string;
    changed: boolean;
  }

  interface EventListing {
    events: Definition[];
    /** Set if there may be more. Pass it back for the next page. */
    cursor?: string;
  }

  interface HookListing {
    hooks: Definition[];
    /** Set if there may be more. Pass it back for the next page. */
    cursor?: string;
  }

  // End of the generated part.
}

/** The run's input, the project's documents, tools, models, and a small library. */
declare const oncue: Oncue.Api;

/** The same object as `oncue.log`. */
declare const console: Oncue.Log;
