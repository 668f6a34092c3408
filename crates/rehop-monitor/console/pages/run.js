import { get, link, post } from "../api.js";
import { h, patch } from "../dom.js";
import { counted, number, sentence, words } from "../format.js";
import { badge, busy, card, facts, failure, heading, stat, table, trailTo } from "../widgets.js";

const POLL_MS = 400;
const PHASES = {
  scanning: "Reading the parking lot",
  sampling: "Trying one message of each group",
  replaying: "Replaying",
  settling: "Waiting for the last outcomes",
};
const STOPS = {
  sample_failed: "A sample failed again, so the rest stayed parked.",
  no_consumer: "The queue has no consumer to try a sample on.",
  no_outcome: "No outcome came in time.",
  too_many_failures: "Too many replayed messages failed again.",
  consumer_halted: "A replayed message halted a consumer.",
  interrupted: "It was stopped. The rest stayed parked.",
};
const EVIDENCE = {
  receipts: "Reported by the consumer",
  inferred: "Inferred from the queues' counts, since the consumer does not report outcomes",
  none: "Nothing tells how it fared",
};
const TONES = { pass: "good", succeeded: "good", fail: "critical", failed: "critical" };

export function run({ id = "" }) {
  const slot = h("div.stack", busy("Loading"));
  const path = `api/runs/${encodeURIComponent(id)}`;
  let stopping = null;
  const stop = () => {
    stopping = "Stopping";
    post(`${path}/stop`).catch((error) => (stopping = `Not stopped: ${error.message}`));
  };

  async function follow() {
    const found = await get(path).catch((error) => error);
    if (!slot.isConnected) return;
    const isLost = found instanceof Error;
    patch(slot, isLost ? h("section.card", failure("This run cannot be shown", found)) : view(found, stop, stopping));
    if (isLost ? found.status !== 404 : !found.ended_at) setTimeout(follow, isLost ? 5 * POLL_MS : POLL_MS);
  }

  follow();
  return { content: slot };
}

function view(run, stop, stopping) {
  const lot = { vhost: run.vhost, queue: run.queue };
  const tool = run.ended_at
    ? h("a.button.primary", { href: link("queue", lot) }, `Back to ${run.queue}`)
    : run.action === "replay" && h("button.danger", { onclick: stop }, "Stop");
  const top = heading(trailTo(lot), `${sentence(run.action)} of ${counted(run.selected, "message")}`, tool);
  if (run.error) return [top, h("section.card", failure(`The ${run.action} failed`, { message: run.error }))];
  return [top, run.action === "replay" ? replay(run, stopping) : discard(run)];
}

function discard({ report }) {
  if (!report) return h("section.card", busy("Writing the archive. Nothing is deleted before it is on disk."));
  return [
    h("div.banner.good", { role: "status" }, h("b", `Discarded ${counted(report.discarded, "message")}.`)),
    card("Report", null, facts([
      ["Archive", report.archive && h("span.mono", report.archive)],
      ["To undo it", report.archive && ["Give the archive to ", h("code", "rehop parked import")]],
      ["Left in the lot", number(report.depth_before - report.discarded)],
      ["Audit id", h("span.mono", report.id)],
    ])),
  ];
}

function replay({ report, progress, selected, samples, notices }, stopping) {
  const counts = report ?? progress ?? { replayed: 0, succeeded: 0, failed_again: 0 };
  const verdict = (name) => badge(TONES[name] ?? "neutral", words(name));
  const check = (it) => h("tr", h("td", sentence(words(it.name))), h("td", verdict(it.verdict)), h("td.wide.wrap", it.detail));
  const sample = (it) => h("tr", h("td.name.mono", it.id), h("td", verdict(it.outcome)), h("td.wide.wrap", it.error ?? EVIDENCE[it.evidence]));
  return [
    report ? outcome(report) : h("section.card.padded",
      h("b", { role: "status" }, stopping ?? PHASES[progress?.phase ?? "scanning"]),
      h("progress", { max: selected, value: progress?.replayed, "aria-label": "Replayed messages" })),
    h("div.tiles",
      stat("Replayed", number(counts.replayed)),
      stat("Succeeded", number(counts.succeeded)),
      stat("Failed again", h(counts.failed_again ? "span.critical" : "span", number(counts.failed_again))),
      report ? stat("Left in the lot", number(report.depth_after)) : stat("To go", number(selected - counts.replayed))),
    notices.map((notice) => h("div.banner.warning", sentence(notice))),
    report && card("Checks", h("span.faint.mono", report.id), table(["Check", "Verdict", "Detail"], report.checks.map(check))),
    samples.length > 0 && card("Samples", null, table(["Message", "Outcome", "Detail"], samples.map(sample))),
  ];
}

function outcome({ stopped, checks }) {
  const banner = (tone, title, text) => h(`div.banner.${tone}`, { role: "status" }, h("b", title), " ", text);
  if (stopped) return banner("warning", "The replay ended early.", STOPS[stopped.reason] ?? sentence(stopped.detail ?? words(stopped.reason)));
  if (checks.some((check) => check.verdict === "fail")) return banner("critical", "The replay is done, but a check failed.");
  return banner("good", "The replay is done.", "No check failed.");
}
