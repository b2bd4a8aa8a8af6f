import assert from "node:assert/strict";
import { appendFileSync, cpSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { poll } from "../poll.js";
import { ProcessGroup } from "../process-group.js";
import { projectFolder } from "../project.js";
import { Client, jsonBody, smallBody } from "../wide/client.js";
import { onLocalServer } from "../wide/hosts/local.js";
import { listRuns } from "../wide/pages.js";
import { Downstream } from "./downstream.js";

/**
 * @typedef {object} Fairness
 * @property {string} unit
 * @property {number} size
 * @property {number} requests that the crowd's service got
 * @property {number} mostHeld by that service at one time
 * @property {number[]} waitsMs from the sending of each quiet delivery to the start of its script
 * @property {boolean} gaveUp on the last of them, whose wait is then only a lower bound
 */

/** Long enough for the crowd to take every place that it can, and for its first timers to come due. */
const SETTLE_MS = 3000;

const QUIET_DELIVERIES = 20;

/** Not a whole part of a second, so that the deliveries meet the crowd at every stage of its polling. */
const PAUSE_MS = 370;

const PATIENCE_SECONDS = 20;

/**
 * Sets a crowd of runs going on the local server, and times the deliveries of another trigger beside it.
 * @param {import("./crowds.js").Crowd} crowd
 * @param {import("../options.js").Settings} settings
 * @returns {Promise<Fairness>}
 */
export function measureFairness(crowd, { scaled }) {
  return ProcessGroup.during(async (processes) => {
    const downstream = new Downstream(crowd.replyMs);
    await downstream.start();
    const project = join(processes.folder, "project");
    cpSync(projectFolder("fairness"), project, { recursive: true });
    appendFileSync(join(project, "oncue.yaml"), `allowHosts: ["${downstream.host}"]\n`);

    const size = scaled(crowd.size);
    /** @type {Pick<Fairness, "waitsMs" | "gaveUp">} */
    let waits = { waitsMs: [], gaveUp: false };
    await onLocalServer({ processes, project, functions: undefined }, async (host) => {
      const client = new Client(host, project);
      await client.deliverMany(crowd.event, size, () => "", jsonBody({ url: `http://${downstream.host}/` }));
      await poll("the crowd's first request", 60, () => downstream.requests > 0);
      await sleep(SETTLE_MS);
      waits = await timeQuietDeliveries(client);
      await assertStillCrowded(client, crowd.event);
    }).finally(() => downstream.stop());
    return { unit: crowd.unit, size, requests: downstream.requests, mostHeld: downstream.mostHeld, ...waits };
  });
}

/** @param {Client} client */
async function timeQuietDeliveries(client) {
  /** @type {number[]} */
  const waitsMs = [];
  while (waitsMs.length < QUIET_DELIVERIES) {
    const sentAt = Date.now();
    const id = await client.deliver("quiet", smallBody);
    const run = await client.get(`/runs/${id}?wait=${PATIENCE_SECONDS}`);
    if (!run.finishedAt) return { waitsMs: [...waitsMs, Date.now() - sentAt], gaveUp: true };
    assert.equal(run.status, "completed", JSON.stringify(run.output));
    waitsMs.push(run.output.now - sentAt);
    await sleep(PAUSE_MS);
  }
  return { waitsMs, gaveUp: false };
}

/**
 * A crowd whose runs end leaves its places free, and the figures would flatter.
 * @param {Client} client
 * @param {string} event
 */
async function assertStillCrowded(client, event) {
  for (const status of ["completed", "failed", "skipped"]) {
    const { runs } = await listRuns(client, { trigger: `event:${event}`, status }, 1);
    assert.equal(runs.length, 0, `a run of the crowd is ${status}: ${JSON.stringify(runs[0]?.output)}`);
  }
}
