import { figure, table } from "../table.js";

/** @import { Growth, Reading } from "./contract.js" */

/** How far a ratio may pass the expected one before it is marked, and the least that is worth a mark. */
const SLACK = { grows: 1.5, fixed: 3 };
const FLOOR = { cpuMs: 5, awsKb: 20, diskKb: 100 };

/** @param {Growth} growth */
export function report({ unit, rows }) {
  const header = ["operation", "through", unit, "ms", "CPU ms", "host's peak MB", "AWS KB"];
  const hasDisk = rows.some(({ large }) => large.diskKb !== undefined);
  const diskHeader = hasDisk ? ["disk KB", "small: disk KB", "disk ×"] : [];
  const cells = rows.map((row) => {
    const { operation, via, small, large } = row;
    const ratio = (/** @type {keyof Reading} */ field) =>
      small[field] ? figure(Number(large[field]) / small[field], 1) : "";
    const disk = [kilobytes(large.diskKb), kilobytes(small.diskKb), ratio("diskKb")];
    return [
      ...[operation, via, figure(large.size, 0), figure(large.ms, 1), figure(large.cpuMs, 1)],
      ...[figure(large.peakMb, 0), kilobytes(large.awsKb)],
      ...[figure(small.ms, 1), figure(small.cpuMs, 1), ratio("size"), ratio("cpuMs"), ratio("awsKb")],
      ...(hasDisk ? disk : []),
      mark(row),
    ];
  });
  return table([...header, "small: ms", "small: CPU ms", "size ×", "CPU ×", "KB ×", ...diskHeader, "growth"], cells);
}

/** @param {number | undefined} value */
function kilobytes(value) {
  return value === undefined ? "" : figure(value, 0);
}

/** @param {Growth["rows"][number]} row */
function mark({ grows, small, large }) {
  const allowed = grows ? (SLACK.grows * large.size) / small.size : SLACK.fixed;
  const exceeds = (/** @type {keyof typeof FLOOR} */ field) =>
    (large[field] ?? 0) > Math.max(FLOOR[field], allowed * (small[field] ?? 0));
  if (!exceeds("cpuMs") && !exceeds("awsKb") && !exceeds("diskKb")) return "";
  return grows ? "superlinear" : "not constant";
}
