// What cases and hosts expect of each other.

/** @typedef {"oncue" | "Lambda"} HostName */

/**
 * @typedef {object} Host
 * @property {HostName} name
 * @property {(request: import("../lambda/events.js").Request) => Promise<{ status: number, body: Buffer }>} send
 * @property {() => Promise<void>} work does the queued work, on a host that does not do so by itself
 * @property {() => Promise<void>} stop ends its processes, and keeps what it has stored
 * @property {() => Promise<void>} start
 * @property {(project: string) => Promise<{ cpuMs: number }>} [apply] for a stack
 * @property {() => number} [awsBytes] sent to and from the services so far
 */

/**
 * @typedef {object} Trial
 * @property {number} size
 * @property {number} fullSize of the larger of the two trials
 * @property {Host} host
 * @property {import("./client.js").Client} client
 * @property {import("./probe.js").Probe} probe
 * @property {string} project its folder
 * @property {string} folder for the trial's own files
 */

/**
 * @typedef {object} Case
 * @property {string} unit of its size
 * @property {Partial<Record<HostName, number>>} sizes the hosts that take part, and the full size on each
 * @property {(project: string, size: number) => void} [extend] adds to a copy of projects/wide
 * @property {(trial: Trial) => Promise<void>} run
 */

/**
 * `grows` says whether the operation's own input or output grows with the size.
 * @typedef {{ operation: string, via: string, grows: boolean }} Operation
 * @typedef {{ size: number, ms: number, cpuMs: number, peakMb: number, awsKb?: number, diskKb?: number }} Reading
 * @typedef {{ unit: string, rows: (Operation & { small: Reading, large: Reading })[] }} Growth
 */

export {};
