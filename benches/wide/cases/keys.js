import { holdBody, smallBody } from "../client.js";
import { measureRestart } from "../restart.js";

/**
 * Many concurrency keys: first each with a run that ends, then each held by a run that waits.
 * @type {import("../contract.js").Case}
 */
export const keys = {
  unit: "keys",
  sizes: { oncue: 10_000, Lambda: 2_000 },
  async run(trial) {
    const { client, probe, size } = trial;
    const oldest = await client.deliver("line", holdBody, "oldest");
    await probe.once("a run on each", { grows: true }, async () => {
      await client.deliverMany("keyed", size, (index) => `free-${index}`);
      await client.caughtUp("keyed");
    });
    await probe.once("a waiting run on each", { grows: true }, async () => {
      await client.deliverMany("line", size, (index) => `held-${index}`, holdBody);
      await client.caughtUp("line");
    });
    await probe.repeated("queue on a held key", {}, () => client.deliver("line", smallBody, "held-0"));
    await probe.repeated("run one on another key", {}, () => client.runSmall());
    if (!client.isLocal) return;
    await probe.repeated("a page of the inbox", {}, () => client.get("/inbox"));
    const { items } = await client.get("/inbox?limit=1");
    await probe.once("answer the newest", {}, () => client.post(`/inbox/${items[0].id}/answer`, { approved: true }));
    const approve = () => client.tool("approve_run", { id: oldest, approved: true });
    await probe.once("answer the oldest", { via: "MCP" }, approve);
    await measureRestart(trial);
  },
};
