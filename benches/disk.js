import { lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { sum } from "./sum.js";

/** stat counts blocks of this size, whatever the file system's own. */
const BLOCK_BYTES = 512;

/**
 * The space that a file or folder takes, as `du` counts it: a small file takes a whole block, and the
 * holes in a sparse one take none. What the server deletes meanwhile counts as nothing.
 * @param {string} path
 * @returns {number}
 */
export function diskBytes(path) {
  try {
    const stats = lstatSync(path);
    const names = stats.isDirectory() ? readdirSync(path) : [];
    return stats.blocks * BLOCK_BYTES + sum(names.map((name) => diskBytes(join(path, name))));
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code === "ENOENT") return 0;
    throw error;
  }
}
