import assert from "node:assert/strict";
import { measureRestart } from "../restart.js";

const MINUTE_MS = 60_000;
const FIRST_DUE = Date.now() + 30 * 24 * 60 * MINUTE_MS;

/** @param {number} index */
const reminderOf = (index) => ({
  name: `remind-${index}`,
  definition: { at: new Date(FIRST_DUE + index * MINUTE_MS).toISOString(), script: "scripts/touch.js" },
});

/** @param {import("../client.js").Client} client */
async function countSchedules(client) {
  let page = await client.get("/schedules");
  let count = page.schedules.length;
  while (page.cursor) {
    page = await client.get(`/schedules?${new URLSearchParams({ cursor: page.cursor })}`);
    count += page.schedules.length;
  }
  return count;
}

/**
 * Schedules that many runs create at once. Each fires once, a month or more from now.
 * @type {import("../contract.js").Case}
 */
export const reminders = {
  unit: "reminders",
  sizes: { oncue: 100_000 },
  async run(trial) {
    const { client, probe, size } = trial;
    await client.runSmall();
    await probe.once("create them all", { grows: true, disk: true }, () =>
      client.callMany("scheduler_create", size, reminderOf),
    );
    let next = size;
    await probe.repeated("create one more", {}, () => client.call("scheduler_create", [reminderOf(next++)]));
    await probe.repeated("delivery to result", {}, () => client.runSmall());
    await measureRestart(trial);
    await probe.once("list them all", { grows: true }, async () => assert.equal(await countSchedules(client), next));
  },
};
