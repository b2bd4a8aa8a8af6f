// The questions that wait for a person.

import { button, field, form, notify, submit } from "./actions.js";
import { list, post, url } from "./api.js";
import { h } from "./dom.js";
import { empty, heading, link, note, row, time } from "./widgets.js";

/** @import {Item, View} from "./types.js" */

const PAGE = 50;

/** @param {Item} item */
function answers({ id, kind, title, options }) {
  const answer = async (/** @type {object} */ body) => {
    await post(url`inbox/${id}/answer`, JSON.stringify(body));
    notify(`Answered: ${title}`);
  };
  switch (kind) {
    case "APPROVAL":
      return row(
        button("Approve", () => answer({ approved: true }), "primary"),
        button("Reject", () => answer({ approved: false }), "danger"),
      );
    case "DECISION":
      return row(options.map((choice) => button(choice, () => answer({ choice }))));
    case "FEEDBACK":
      return form(
        "stack",
        answer,
        field("Answer", h("textarea", { name: "text", rows: 3, required: true })),
        submit("Send"),
      );
  }
}

/** @param {string} answerUrl @param {string | null} assignedTo */
function copyButton(answerUrl, assignedTo) {
  const { href } = new URL(answerUrl, location.href);
  const warning = assignedTo ? `Only ${assignedTo} or the admin can answer.` : "Whoever has the link can answer.";
  return button("Copy answer link", async () => {
    // A page has no clipboard unless it came over HTTPS or from this machine.
    if (!navigator.clipboard) return prompt(warning, href);
    await navigator.clipboard.writeText(href);
    notify(`Copied. ${warning}`);
  });
}

/** @param {Item} item */
export const question = (item) =>
  h(
    "section",
    { class: "question", "data-key": item.id },
    h("div", { class: "row spread" }, h("h2", {}, item.title), item.answerUrl && copyButton(item.answerUrl, item.assignedTo)),
    note(
      [
        "Asked ",
        time(item.createdAt),
        " by ",
        link(url`#/runs/${item.runId}`, `run ${item.runId.slice(0, 8)}`),
      ],
      item.assignedTo && ` · for ${item.assignedTo}`,
      item.expiresAt && [" · expires ", time(item.expiresAt)],
    ),
    item.body && h("p", { class: "prose" }, item.body),
    answers(item),
  );

/** @returns {View} */
export function inboxPage() {
  let wanted = PAGE;
  return async () => {
    const { entries, more } = await list("inbox", {}, wanted);
    return [
      heading("Inbox"),
      ...entries.map(question),
      entries.length === 0 && h("section", {}, empty("Nothing is waiting for you.")),
      more && button("Show more", () => (wanted += PAGE)),
    ];
  };
}
