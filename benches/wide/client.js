import assert from "node:assert/strict";
import { deliveryOf, sign } from "../bodies.js";
import { runOncue } from "../command.js";
import { asAdmin, RunsApi } from "../runs-api.js";
import { serverUrl } from "../serve.js";

/** @import { Body } from "../bodies.js" */

const CONNECTIONS = 32;

/** Enough that what is measured is the tool's calls, and not the runs that make them. */
const CALLS_PER_RUN = 100;

/** @param {unknown} value */
export const jsonBody = (value) => sign("push", Buffer.from(JSON.stringify(value)));

export const smallBody = jsonBody({ name: "small" });

/** Has a run of the event `line` wait for an answer, and so hold its key. */
export const holdBody = jsonBody({ hold: true });

/** A user of a host, through each of its interfaces. Whatever is refused or fails throws. */
export class Client {
  #host;
  #project;
  #runs;

  /**
   * @param {import("./contract.js").Host} host
   * @param {string} project its folder
   */
  constructor(host, project) {
    this.#host = host;
    this.#project = project;
    this.isLocal = host.name === "oncue";
    const get = (/** @type {string} */ path) => host.work().then(() => this.get(path));
    this.#runs = new RunsApi(get, this.isLocal ? 20 : 0);
  }

  /** @param {import("../lambda/events.js").Request} request */
  async #send(request) {
    const { status, body } = await this.#host.send(request);
    if (status >= 300) throw new Error(`${request.path} answered ${status}: ${body}`);
    return body;
  }

  /** @param {string} path */
  download(path) {
    return this.#send({ method: "GET", path, headers: asAdmin });
  }

  /** @param {string} path */
  async get(path) {
    return JSON.parse(`${await this.download(path)}`);
  }

  /**
   * @param {string} path
   * @param {unknown} json
   */
  async post(path, json = {}) {
    const headers = { ...asAdmin, "content-type": "application/json", accept: "application/json, text/event-stream" };
    const body = Buffer.from(JSON.stringify(json));
    return JSON.parse(`${await this.#send({ method: "POST", path, headers, body })}`);
  }

  /**
   * @param {string} event
   * @param {Body} body
   * @returns {Promise<string>} the run's id
   */
  async deliver(event, body, key = "key") {
    return JSON.parse(`${await this.#send(deliveryOf(event, body, key))}`).runId;
  }

  /**
   * Delivers a body again and again, as fast as they are accepted.
   * @param {string} event
   * @param {number} count
   * @param {(index: number) => string} keyOf
   * @returns {Promise<string[]>} the runs' ids, in the order of the replies
   */
  async deliverMany(event, count, keyOf, body = smallBody) {
    /** @type {string[]} */
    const ids = [];
    let sent = 0;
    const drive = async () => {
      while (sent < count) ids.push(await this.deliver(event, body, keyOf(sent++)));
    };
    await Promise.all(Array.from({ length: CONNECTIONS }, drive));
    return ids;
  }

  /** @param {string} id */
  completed(id) {
    return this.#runs.completed(id);
  }

  /**
   * Delivers a body and waits for the run, which must give `output`.
   * @param {string} event
   * @param {Body} body
   * @param {unknown} output
   */
  async run(event, body, output) {
    const run = await this.completed(await this.deliver(event, body));
    assert.deepEqual(run.output, output);
    return run;
  }

  /** Runs a small delivery on a free key. */
  runSmall(event = "keyed") {
    return this.run(event, smallBody, { name: "small" });
  }

  /**
   * Waits until an event's runs so far have been started. Workers take one trigger's runs in order,
   * but triggers take turns, so a run of another event could overtake them.
   * @param {string} event
   */
  async caughtUp(event) {
    await this.completed(await this.deliver(event, smallBody));
  }

  /**
   * Has one run call a tool with each of `calls` in turn.
   * @param {string} tool
   * @param {object[]} calls
   * @returns {Promise<any>} the last reply
   */
  async call(tool, calls) {
    const { output } = await this.completed(await this.deliver("call", jsonBody({ tool, calls })));
    assert.equal(output.count, calls.length);
    return output.last;
  }

  /**
   * Calls a tool `count` times, from many runs at once.
   * @param {string} tool
   * @param {number} count
   * @param {(index: number) => object} paramsOf
   */
  async callMany(tool, count, paramsOf) {
    let made = 0;
    const drive = async () => {
      while (made < count) {
        const calls = Array.from({ length: Math.min(CALLS_PER_RUN, count - made) }, () => paramsOf(made++));
        await this.call(tool, calls);
      }
    };
    await Promise.all(Array.from({ length: CONNECTIONS }, drive));
  }

  /**
   * @param {string} method
   * @param {object} params
   */
  async mcp(method, params = {}) {
    const { result, error } = await this.post("/mcp", { jsonrpc: "2.0", id: 1, method, params });
    if (error || result.isError) throw new Error(`MCP's ${method} failed: ${JSON.stringify(error ?? result)}`);
    return result;
  }

  /**
   * @param {string} name
   * @param {object} args
   */
  async tool(name, args) {
    return (await this.mcp("tools/call", { name, arguments: args })).structuredContent;
  }

  /**
   * Starts a workflow through MCP and waits for the run, which must give `output`.
   * @param {string} name
   * @param {unknown} input
   * @param {unknown} output
   */
  async runByMcp(name, input, output) {
    const { runId: id } = await this.tool("workflow_start", { name, params: { input } });
    let run;
    do run = await this.tool("get_run", { id, wait: 20 });
    while (!run.finishedAt);
    assert.deepEqual(run.output, output);
  }

  /**
   * A command that acts on the local server.
   * @param {string[]} args
   */
  command(...args) {
    return runOncue([...args, "--dir", this.#project, "--url", serverUrl]);
  }
}
