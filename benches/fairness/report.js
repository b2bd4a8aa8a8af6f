import { percentile } from "../percentile.js";
import { figure, table } from "../table.js";

const TARGET_MS = 2000;

/** @param {import("./part.js").Fairness} fairness */
export function report({ unit, size, requests, mostHeld, waitsMs, gaveUp }) {
  const worst = Math.max(...waitsMs);
  const shown = (/** @type {number} */ ms) => (gaveUp && ms === worst ? "> " : "") + figure(ms, 0);
  const rows = [
    [unit, figure(size, 0)],
    ["their requests", figure(requests, 0)],
    ["most of those held at once", figure(mostHeld, 0)],
    ["deliveries to another trigger", figure(waitsMs.length, 0)],
    ["delivery to start, p50, ms", shown(percentile(waitsMs, 50))],
    ["delivery to start, max, ms", shown(worst)],
    [`target of ${figure(TARGET_MS, 0)} ms`, gaveUp || worst > TARGET_MS ? "missed" : "met"],
  ];
  return table(["measure", "oncue"], rows);
}
