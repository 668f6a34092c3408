import { get, link } from "../api.js";
import { h, patch } from "../dom.js";
import { counted, number, sentence, words } from "../format.js";
import { ago, badge, busy, card, empty, failure, heading, table } from "../widgets.js";

const COUNTS = ["replayed", "succeeded", "failed_again", "discarded", "imported", "changes"];

export function activity() {
  const slot = h("div.stack", busy("Reading the audit log"));
  let updates = 0;
  async function update() {
    // The log is a file that the server reads, so it is asked for less often than the status.
    if (updates++ % 5) return;
    patch(slot, await Promise.all([get("api/runs"), get("api/audit")]).then(view,
      (error) => h("section.card", failure("The audit log cannot be read", error))));
  }
  return { content: [heading([], "Activity"), slot], update };
}

function view([runs, audit]) {
  const running = runs.filter((run) => !run.ended_at);
  const reports = new Map(runs.map((run) => [run.report?.id, run.id]));
  const now = (run) =>
    h("tr",
      h("td.wide", h("a.row", { href: link("run", { id: run.id }) }, `${sentence(run.action)} of ${counted(run.selected, "message")}`)),
      h("td.name", run.queue),
      h("td.number", ago(run.started_at)));
  const past = (run) =>
    h("tr",
      h("td", reports.has(run.run)
        ? h("a.row", { href: link("run", { id: reports.get(run.run) }) }, sentence(run.action))
        : h("b", sentence(run.action))),
      h("td.name", run.where.queue ?? run.where.lot ?? `vhost ${run.where.vhost}`),
      h("td.wide.wrap", result(run.outcome), run.note && h("div.faint", run.note)),
      h("td.name", run.who),
      h("td.number", ago(run.time)));
  return [
    running.length > 0 && card("Running now", null, table(["Run", "Queue", ">Started"], running.map(now))),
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
