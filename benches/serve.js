import { credentials } from "./command.js";
import { variable } from "./environment.js";

export const PORT = 8700;
export const serverUrl = `http://127.0.0.1:${PORT}`;

/** With these, an AWS client in the server looks for no credentials. */
const noAws = { AWS_ACCESS_KEY_ID: "test", AWS_SECRET_ACCESS_KEY: "test", AWS_EC2_METADATA_DISABLED: "true" };

/**
 * Starts `oncue serve` on the group's data folder, and waits until it answers.
 * @param {import("./process-group.js").ProcessGroup} processes
 * @param {string} project its folder
 */
export async function serve(processes, project) {
  const args = ["serve", project, "--port", `${PORT}`, "--data", processes.dataFolder];
  await processes.start(variable("ONCUE_BIN"), args, { ...credentials, ...noAws });
  await processes.ready(`${serverUrl}/healthz`);
}
