import assert from "node:assert/strict";
import { measureRestart } from "../restart.js";

/** @param {number} index */
const documentOf = (index) => ({ path: `state/${index}.txt`, content: `${index}`.padStart(13, "0") });

/**
 * Documents of 13 bytes, which many runs write at once.
 * @type {import("../contract.js").Case}
 */
export const documents = {
  unit: "documents",
  sizes: { oncue: 20_000 },
  async run(trial) {
    const { client, probe, size } = trial;
    await client.runSmall();
    await probe.once("write them all", { grows: true, disk: true }, () =>
      client.callMany("doc_write", size, documentOf),
    );
    let next = size;
    await probe.repeated("write one more", {}, () => client.call("doc_write", [documentOf(next++)]));
    await measureRestart(trial);
    const { path, content } = documentOf(size >> 1);
    await probe.repeated("read one", {}, async () => {
      assert.equal((await client.call("doc_read", [{ path }])).content, content);
    });
  },
};
