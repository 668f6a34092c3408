// The buttons that replay, retry now and discard, and their dialog: a preview first, then the choice.

import { link, post } from "./api.js";
import { diff } from "./diff.js";
import { fill, h } from "./dom.js";
import { actionName, counted, number, rungName } from "./format.js";
import { unlockForm } from "./pages/unlock.js";
import { freshness } from "./scanner.js";
import { ago, busy, empty, failure, replayCommand } from "./widgets.js";

const SHOWN_GROUPS = 5;
const SHOWN_TARGETS = 8;

// `filter` is a function, since a search can change while the buttons stay.
export function actions(session, lot, filter, what) {
  const button = (action, style, label = `${actionName(action)} ${what}`) => {
    let options = { onclick: () => open(action, lot, { filter: filter() }) };
    if (!session.allows_writes) options = { disabled: true, title: "Read-only: start rehop serve with --allow-writes" };
    else if (session.role !== "act") options = { disabled: true, title: "Your role does not allow this on this queue" };
    return h(style, options, label);
  };
  if (lot.rung) return button("retry_now", "button.primary", `Retry ${what} now`);
  return [button("discard", "button"), button("replay", "button.primary")];
}

export const confirmEdit = (lot, edit) => open("replay", lot, { edit });

function open(action, lot, { filter, edit }) {
  const slot = h("div");
  const dialog = h(edit ? "dialog.large" : "dialog", { "aria-labelledby": "dialog-title" },
    h("h2", { id: "dialog-title" }, edit ? `Replay ${edit.id} with this change` : lot.rung ? `Retry ${rungName(lot.rung)} of ${lot.queue} now` : `${actionName(action)} from ${lot.queue}`), slot);
  const cancel = () => h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const show = (...content) => {
    fill(slot, content);
    slot.querySelector("input, button")?.focus();
  };
  const fail = (error) =>
    show(error.status === 401 ? unlockForm(preview) : failure("Nothing was moved", error, preview), h("footer", cancel()));

  async function preview() {
    show(busy("Finding the messages"), h("footer", cancel()));
    try {
      const found = await (edit
        ? post("api/edits", { ...lot, id: edit.id, version: edit.version, body: edit.body, ...freshness(lot) })
        : post("api/previews", { ...lot, filter, ...freshness(lot) }));
      if (found.matched) show(form(action, lot, found, edit, cancel(), (order) => start(found, order)));
      else show(empty("search", `No ${lot.rung ? "waiting" : "parked"} message matches now`), h("footer", cancel()));
    } catch (error) {
      fail(error);
    }
  }

  async function start(found, order) {
    show(busy("Starting"));
    try {
      const run = await post("api/runs", { preview: found.id, action, ...order });
      location.hash = link("run", { id: run.id });
    } catch (error) {
      fail(error);
    }
  }

  dialog.addEventListener("close", () => dialog.remove());
  document.getElementById("page").append(dialog);
  dialog.showModal();
  preview();
}

function form(action, lot, preview, edit, cancel, start) {
  const [isReplay, isRetry] = [action !== "discard", action === "retry_now"];
  const note = h("input", { name: "note", maxlength: 500, autocomplete: "off", placeholder: isReplay ? "What was fixed?" : "Why?" });
  const rate = h("input", { name: "rate", type: "number", min: 0, max: 1000000, value: 10, required: true });
  const sample = h("input", { name: "sample", type: "checkbox", checked: true });
  const sure = h("input", { name: "sure", type: "checkbox", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    start({ note: note.value, ...(isReplay && { rate: rate.valueAsNumber, sample: sample.checked }) });
  };
  const group = (group) =>
    h("li", h("b", number(group.count)), h("span.clip", { title: group.title }, group.title));
  const unlisted = preview.group_count - SHOWN_GROUPS;
  const moved = preview.matched - (isReplay ? preview.without_target : 0);
  const isOwn = !preview.without_target && Object.hasOwn(preview.targets, lot.queue) && Object.keys(preview.targets).length === 1;
  const fate = {
    replay: ` will go back to ${isOwn ? "the queue" : "where they failed"}.`,
    retry_now: " will go back to the queue before their delay ends, with the attempts that they have left.",
    discard: " will be written to an archive on the server, and then deleted.",
  };
  const messages = counted(moved, edit ? "edited message" : "message");
  return h("form", { onsubmit },
    edit ? diff(edit.before, edit.body) : [
      h("p", h("b", `${number(moved)} of ${counted(preview.depth, isRetry ? "waiting message" : "parked message")}`), fate[action],
        " The scan was ", ago(preview.scanned_at), ", and whatever has come since stays."),
      h("ul.preview", preview.groups.slice(0, SHOWN_GROUPS).map(group),
        unlisted > 0 && h("li.faint", `and ${counted(unlisted, "more group")}`))],
    isReplay && !isOwn && [destinations(preview), replayCommand(preview.replay_command, lot.vhost)],
    h("label", "Note for the audit log", note),
    isReplay && !edit && h("label", "Messages a second (0 for no limit)", rate),
    action === "replay" && h("label.check", sample, edit ? "Send it only if the queue has a consumer" : "Try one message of each group first, and stop if it fails"),
    !isReplay && h("label.check", sure, "These messages will not be handled"),
    h("footer", cancel,
      h(isReplay ? "button.primary" : "button.danger", { type: "submit", disabled: !moved },
        isRetry ? `Retry ${messages} now` : `${actionName(action)} ${messages}`)));
}

function destinations({ targets, without_target, staying }) {
  const line = (count, ...text) => h("li", h("b", number(count)), h("span", text));
  const all = Object.entries(targets).sort((a, b) => b[1] - a[1]);
  const reasons = Object.entries(staying);
  const nameless = reasons.reduce((left, [, count]) => left - count, without_target);
  if (nameless > 0) reasons.push(["it names no queue", nameless]);
  return h("ul.preview", { "aria-label": "Where they go" },
    all.slice(0, SHOWN_TARGETS).map(([queue, count]) => line(count, "to ", h("span.class", queue))),
    all.length > SHOWN_TARGETS && h("li.faint", `and to ${counted(all.length - SHOWN_TARGETS, "more queue")}`),
    reasons.map(([why, count]) => line(count, h("span.warning", count === 1 ? "stays: " : "stay: "), why)));
}
