/**
 * Runs of one trigger, which want more places than the server has.
 * @typedef {object} Crowd
 * @property {string} unit of its size
 * @property {number} size
 * @property {string} event in projects/fairness
 * @property {number} [replyMs] how long the service that they call takes; without it, it never answers
 */

/** @type {Crowd} */
export const hanging = { unit: "hanging runs", size: 20_000, event: "hang" };

/**
 * At half a second a reply, these want 100 places at a time, and the server has 64.
 * @type {Crowd}
 */
export const polling = { unit: "workflows that poll", size: 300, event: "poll", replyMs: 500 };
