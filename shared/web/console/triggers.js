// Webhooks with their refusals, schedules and hooks.

import { button } from "./actions.js";
import { get, post, url } from "./api.js";
import { h } from "./dom.js";
import { duration } from "./format.js";
import { badge, card, code, empty, facts, heading, link, note, table, time } from "./widgets.js";

/** @import {Definition, Refusal, Schedule, Trigger, View} from "./types.js" */

/** @param {Definition} definition */
const title = ({ name, trigger, enabled, description }) => [
  link(url`#/runs?trigger=${trigger}`, name),
  !enabled && badge("disabled"),
  h("small", {}, description),
];

/** @param {Refusal[]} refusals */
function refusalTable(refusals) {
  const rows = refusals.map(({ at, status, reason, delivery, unrecorded }) => ({
    key: at,
    cells: [
      time(at),
      String(status),
      [reason, unrecorded > 0 && h("small", {}, `${unrecorded} more not recorded`)],
      delivery,
    ],
  }));
  return rows.length > 0 ? table(["When", "Status", "Reason", "Delivery"], rows) : note("None lately.");
}

/** @param {Schedule} schedule */
function scheduleRow(schedule) {
  const { name, next, lastSuccess, timetable, target } = schedule;
  const fire = async () => {
    if (confirm(`Run ${name} now?`))
      location.hash = url`#/runs/${(await post(url`schedules/${name}/fire`)).runId}`;
  };
  const when = next ? [time(next), h("small", {}, `in ${duration(Date.parse(next) - Date.now())}`)] : "never";
  const last = lastSuccess ? time(lastSuccess) : "none";
  return { key: name, cells: [title(schedule), timetable, when, last, target, button("Run now", fire)] };
}

/** @returns {View} */
export function triggersPage() {
  // Refusals cost a call for each webhook, so they are read only for those that are unfolded.
  const unfolded = new Set();

  /** @param {Trigger} webhook */
  async function webhookEntry(webhook) {
    const { name, methods, provider, target } = webhook;
    const shown = unfolded.has(name);
    const address = code(`${methods?.join(", ")} ${new URL(webhook.url ?? "", location.href)}`);
    return h(
      "article",
      { "data-key": name },
      h("h3", {}, title(webhook)),
      facts({ URL: address, Provider: provider, Target: target }),
      h(
        "div",
        {},
        button("Refusals", () => unfolded.delete(name) || unfolded.add(name)),
      ),
      shown && refusalTable((await get(url`triggers/${name}/refusals`)).refusals),
    );
  }

  return async () => {
        /** @type {[{triggers: Trigger[], cursor?: string}, {schedules: Schedule[], cursor?: string}]} */
    const pages = await Promise.all([get("triggers"), get("schedules")]);
    const [{ triggers }, { schedules }] = pages;
    const webhooks = await Promise.all(triggers.filter((trigger) => trigger.url).map(webhookEntry));
    const hooks = triggers
      .filter((trigger) => trigger.on)
      .map((hook) => ({ key: hook.name, cells: [title(hook), hook.on?.join(", "), hook.target] }));
    const columns = ["Name", "Timetable", "Next", "Last success", "Target", ""];
    const timetable = table(columns, schedules.map(scheduleRow));
    return [
      heading("Triggers"),
      pages.some((page) => page.cursor) &&
        note("Only the first 1,000 run-time definitions of each kind are shown. The API lists them all."),
      card("Webhooks", webhooks.length > 0 ? webhooks : empty("No webhooks. A file in events/ defines one.")),
      card(
        "Schedules",
        schedules.length > 0 ? timetable : empty("No schedules. A file in schedules/ defines one."),
      ),
      hooks.length > 0 && card("Hooks", table(["Name", "On", "Target"], hooks)),
    ];
  };
}
