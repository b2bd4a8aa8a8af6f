import { report as comparisonReport } from "./comparison.js";
import { measureCost } from "./cost/part.js";
import { report as costReport } from "./cost/report.js";
import { hanging, polling } from "./fairness/crowds.js";
import { measureFairness } from "./fairness/part.js";
import { report as fairnessReport } from "./fairness/report.js";
import { compareFunctions } from "./functions/part.js";
import { compareServers } from "./speed/part.js";
import { latency } from "./speed/scenarios/latency.js";
import { throughput } from "./speed/scenarios/throughput.js";
import { tick } from "./speed/scenarios/tick.js";
import { workflow } from "./speed/scenarios/workflow.js";
import { attachments } from "./wide/cases/attachments.js";
import { backlog } from "./wide/cases/backlog.js";
import { body, payload } from "./wide/cases/body.js";
import { compute } from "./wide/cases/compute.js";
import { definitions } from "./wide/cases/definitions.js";
import { documents } from "./wide/cases/documents.js";
import { keys } from "./wide/cases/keys.js";
import { lists } from "./wide/cases/lists.js";
import { map } from "./wide/cases/map.js";
import { reminders } from "./wide/cases/reminders.js";
import { measureGrowth } from "./wide/part.js";
import { report as growthReport } from "./wide/report.js";

/**
 * @typedef {object} Part
 * @property {string} group
 * @property {string[]} contenders the servers, handlers or hosts that it measures
 * @property {(settings: import("./options.js").Settings) => Promise<any>} measure
 * @property {(result: any) => string} report
 */

/**
 * @typedef {object} Results
 * @property {typeof import("./hardware.js").hardware} hardware
 * @property {number} scale
 * @property {Record<string, { seconds: number, result: any }>} parts
 */

/** @type {(scenario: import("./speed/contract.js").Scenario) => Part} */
const speedPart = (scenario) => ({
  group: "speed",
  contenders: Object.keys(scenario.counts),
  measure: (settings) => compareServers(scenario, settings),
  report: comparisonReport,
});

/** @type {(name: "intake" | "worker") => Part} */
const functionPart = (name) => ({
  group: "functions",
  contenders: ["Lambda", "Node"],
  measure: (settings) => compareFunctions(name, settings),
  report: comparisonReport,
});

/** @type {(wideCase: import("./wide/contract.js").Case, group?: string) => Part} */
const growthPart = (wideCase, group = "wide") => ({
  group,
  contenders: Object.keys(wideCase.sizes),
  measure: (settings) => measureGrowth(wideCase, settings),
  report: growthReport,
});

/** @type {(crowd: import("./fairness/crowds.js").Crowd) => Part} */
const fairnessPart = (crowd) => ({
  group: "fairness",
  contenders: ["oncue"],
  measure: (settings) => measureFairness(crowd, settings),
  report: fairnessReport,
});

/** @type {Record<string, Part>} */
export const parts = {
  throughput: speedPart(throughput),
  latency: speedPart(latency),
  workflow: speedPart(workflow),
  tick: speedPart(tick),
  hanging: fairnessPart(hanging),
  polling: fairnessPart(polling),
  intake: functionPart("intake"),
  worker: functionPart("worker"),
  lists: growthPart(lists, "lists"),
  body: growthPart(body),
  payload: growthPart(payload),
  attachments: growthPart(attachments),
  backlog: growthPart(backlog),
  keys: growthPart(keys),
  definitions: growthPart(definitions),
  documents: growthPart(documents),
  reminders: growthPart(reminders),
  map: growthPart(map),
  compute: growthPart(compute),
  cost: { group: "cost", contenders: [], measure: measureCost, report: costReport },
};
