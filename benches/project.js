import { benchPath } from "./paths.js";

/** @typedef {"webhooks" | "tick" | "wide" | "fairness"} Project */

/** The values of the secrets that the projects name. They only ever guard a loopback port. */
export const secrets = {
  GITHUB_WEBHOOK_SECRET: "bench-github-webhook-secret",
  WEBHOOK_TOKEN: "bench-webhook-bearer-token",
};

/** @param {Project} project */
export function projectFolder(project) {
  return benchPath(`projects/${project}`);
}
