import { existsSync } from "node:fs";
import { join } from "node:path";
import { runOncue } from "../command.js";
import { secrets } from "../project.js";
import { adminToken } from "../runs-api.js";
import { Services } from "./services.js";

/** @typedef {"intake" | "api" | "worker"} FunctionName */

const NAME = "bench";
const PATH = `/oncue/${NAME}`;
const CRON_ARN = "arn:aws:lambda:us-east-1:000000000000:function:cron";

/** As in template.yaml. */
const MEMORY_MB = { intake: 128, api: 256, worker: 1024 };
export const BATCH_SIZE = 10;

/** What template.yaml would deploy, on stubs of the services. */
export class Stack {
  services = new Services();

  /**
   * @template T
   * @param {string} folder for its files
   * @param {(stack: Stack) => Promise<T>} work
   */
  static async during(folder, work) {
    const stack = new Stack();
    const { services } = stack;
    await services.start(folder);
    const description = { table: NAME, bucket: NAME, queueUrl: stack.#queueUrl, url: stack.#url, cronArn: CRON_ARN };
    services.parameters.set(`${PATH}/stack`, JSON.stringify(description)).set(`${PATH}/admin-token`, adminToken);
    for (const [name, value] of Object.entries(secrets)) {
      services.parameters.set(`${PATH}/projects/default/${name}`, value);
    }
    return work(stack).finally(() => services.stop());
  }

  get #url() {
    return this.services.env.AWS_ENDPOINT_URL;
  }

  get #queueUrl() {
    return `${this.services.env.AWS_ENDPOINT_URL_SQS}/000000000000/${NAME}`;
  }

  /** @param {string} project its folder */
  apply(project) {
    return runOncue(["apply", project, "--stack", NAME], this.services.env);
  }

  /** @param {FunctionName} name */
  environment(name) {
    return {
      ...this.services.env,
      AWS_LAMBDA_FUNCTION_NAME: name,
      AWS_LAMBDA_FUNCTION_VERSION: "$LATEST",
      AWS_LAMBDA_FUNCTION_MEMORY_SIZE: `${MEMORY_MB[name]}`,
      ONCUE_STACK: NAME,
      ONCUE_TABLE: NAME,
      ONCUE_BUCKET: NAME,
      ONCUE_QUEUE_URL: this.#queueUrl,
      ONCUE_URL: this.#url,
      ONCUE_METRICS: "false",
      ONCUE_CRON_ARN: CRON_ARN,
      ONCUE_SHELL_FUNCTION: "shell",
      ONCUE_MAX_CONCURRENT_RUNS: `${BATCH_SIZE}`,
      ONCUE_MAX_WORKERS: "50",
    };
  }

  /**
   * One of oncue's functions, from `cargo build` or from `cargo lambda build`.
   * @param {FunctionName} name
   * @param {string} [folder]
   * @returns {import("./instance.js").Program}
   */
  program(name, folder = ".") {
    const binary = [join(folder, `oncue-${name}/bootstrap`), join(folder, `oncue-${name}`)].find(existsSync);
    if (!binary) throw new Error(`${folder} holds no oncue-${name}: see --functions`);
    return { command: [binary], env: this.environment(name) };
  }
}
