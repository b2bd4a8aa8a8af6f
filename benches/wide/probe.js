import { diskBytes } from "../disk.js";
import { percentile } from "../percentile.js";
import { sum } from "../sum.js";
import { highWaterBytes, measureUsage } from "../usage.js";

/** @import { Operation, Reading } from "./contract.js" */

/**
 * What is measured. One that runs outside the host gives its own `cpuMs`, which is added to the host's.
 * @typedef {() => Promise<any>} Work
 */

/**
 * @typedef {object} Traits
 * @property {string} [via] by default, the host's HTTP routes
 * @property {boolean} [grows] by default, the operation is of a fixed size
 * @property {boolean} [disk] also measures how much the local server's data folder grows
 */

const REPEATS = 7;

/** An operation that is slow needs fewer repeats to stand out from the noise. */
const REPEAT_MS = 1000;

/** Takes a trial's readings. */
export class Probe {
  /** @type {(Operation & { reading: Reading })[]} */
  readings = [];
  #host;
  #processes;
  #size;

  /**
   * @param {import("./contract.js").Host} host
   * @param {import("../process-group.js").ProcessGroup} processes
   * @param {number} size
   */
  constructor(host, processes, size) {
    this.#host = host;
    this.#processes = processes;
    this.#size = size;
  }

  /**
   * @param {string} operation
   * @param {Traits} traits
   * @param {Work} work
   */
  once(operation, traits, work) {
    return this.#measure(operation, traits, work, 1);
  }

  /**
   * The median time and the mean CPU time, after one turn to warm up.
   * @param {string} operation
   * @param {Traits} traits
   * @param {Work} work
   */
  async repeated(operation, traits, work) {
    await work();
    await this.#measure(operation, traits, work, REPEATS);
  }

  /**
   * @param {string} operation
   * @param {Traits} traits
   * @param {Work} work
   * @param {number} most
   */
  async #measure(operation, traits, work, most) {
    const { via = this.#host.name === "oncue" ? "HTTP" : "Lambda", grows = false, disk = false } = traits;
    /** @type {number[]} */
    const times = [];
    let ownCpuMs = 0;
    const repeat = async () => {
      while (times.length < most && sum(times) < REPEAT_MS) {
        const start = performance.now();
        ownCpuMs += (await work())?.cpuMs ?? 0;
        times.push(performance.now() - start);
      }
    };
    const { awsBytes } = this.#host;
    const bytesBefore = awsBytes?.() ?? 0;
    const diskBefore = disk ? diskBytes(this.#processes.dataFolder) : 0;
    const { cpuMs } = await measureUsage(() => this.#processes.pids, repeat);
    const reading = {
      size: this.#size,
      ms: percentile(times, 50),
      cpuMs: (cpuMs + ownCpuMs) / times.length,
      peakMb: highWaterBytes(this.#processes.pids) / 1e6,
      awsKb: awsBytes && (awsBytes() - bytesBefore) / 1e3 / times.length,
      diskKb: disk ? (diskBytes(this.#processes.dataFolder) - diskBefore) / 1e3 / times.length : undefined,
    };
    this.readings.push({ operation, via, grows, reading });
  }
}
