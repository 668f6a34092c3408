import { get, link } from "../api.js";
import { h, patch } from "../dom.js";
import { actionName, number, sentence, words } from "../format.js";
import { ago, badge, busy, card, empty, failure, heading, table } from "../widgets.js";
import { titleOf } from "./run.js";

const COUNTS = ["replayed", "edited", "succeeded", "failed_again", "discarded", "imported", "changes"];

export function activity() {
  const slot = h("div.stack", busy("Reading the audit log"));
  let updates = 0;
  async function update() {
    // The server reads a file and a stream for it, so it is asked for less often than the status.
    if (updates++ % 5) return;
    patch(slot, await Promise.all([get("api/runs"), get("console/activity")]).then(view,
      (error) => h("section.card", failure("The audit log cannot be read", error))));
  }
  return { content: [heading([], "Activity"), slot], update };
}

function view([runs, { entries: audit, unread }]) {
  const running = runs.filter((run) => !run.ended_at);
  const reports = new Map(runs.map((run) => [run.report?.id, run.id]));
  const now = (run) =>
    h("tr",
      h("td.wide", h("a.row", { href: link("run", { id: run.id }) }, titleOf(run))),
      h("td.name", run.queue),
      h("td.name", run.who),
      h("td.number", ago(run.started_at)));
  // Whoever may write to the stream chooses the types in an entry.
  const past = (run) =>
    h("tr",
      h("td", reports.has(run.run)
        ? h("a.row", { href: link("run", { id: reports.get(run.run) }) }, actionName(run.action))
        : h(run.action === "view" ? "span.faint" : "b", actionName(run.action))),
      h("td.name", String(run.where.queue ?? run.where.lot ?? `vhost ${run.where.vhost}`)),
      h("td.wide.wrap", run.action === "view" ? ["Opened ", h("span.mono", String(run.filter?.ids))] : result(run.outcome), run.note && h("div.faint", String(run.note))),
      h("td.name", String(run.who)),
      h("td.number", ago(run.time)));
  return [
    unread.map((why) => h("div.banner.warning", h("b", "Other machines' runs may be missing."), ` ${sentence(why)}`)),
    running.length > 0 && card("Running now", null, table(["Run", "Queue", "Who", ">Started"], running.map(now))),
    card("Audit log", null, audit.length
      ? table(["Action", "Queue", "Outcome", "Who", ">When"], audit.map(past))
      : empty("clock", "Nothing has been replayed or discarded", h("p", "Runs from the console and from the commands will be listed here."))),
  ];
}

function result(outcome) {
  if (!outcome) return [badge("neutral", "no outcome"), " Still running, or killed before it could record one"];
  if (outcome.error) return [badge("critical", "failed"), " ", outcome.error];
  const counts = COUNTS.filter((name) => outcome[name]).map((name) => `${number(outcome[name])} ${words(name)}`);
  const state = outcome.stopped ? badge("warning", "ended early") : badge(outcome.failed_again ? "critical" : "good", "done");
  return [state, " ", counts.join(", ") || "nothing moved"];
}
