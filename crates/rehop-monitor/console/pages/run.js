import { get, link, post } from "../api.js";
import { h, patch } from "../dom.js";
import { actionName, counted, number, sentence, words } from "../format.js";
import { badge, busy, card, facts, failure, heading, stat, table, trailTo } from "../widgets.js";

const POLL_MS = 400;
const PHASES = {
  scanning: "Reading the messages",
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
  interrupted: "It was stopped. The rest stayed where they were.",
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

const noun = (run) => (run.action === "retry_now" ? "retry" : run.action);

export const titleOf = (run) => `${actionName(noun(run))} of ${counted(run.selected, run.rung ? "waiting message" : "message")}`;

// It has moved all that its preview promised, so the messages that are left are no failure.
const hasLeftAsForeseen = ({ report, without_target: left }) =>
  left > 0 && report && !report.stopped && report.replayed + left === report.selected;

function view(run, stop, stopping) {
  const lot = { vhost: run.vhost, queue: run.queue };
  const tool = run.ended_at
    ? h("a.button.primary", { href: link("queue", lot) }, `Back to ${run.queue}`)
    : run.action !== "discard" && h("button.danger", { onclick: stop }, "Stop");
  const top = heading(trailTo(lot), titleOf(run), h("span.faint", `by ${run.who}`), tool);
  if (run.error) return [top, h("section.card", failure(`The ${noun(run)} failed`, { message: run.error }))];
  return [top, run.action === "discard" ? discard(run) : replay(run, stopping)];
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

function replay(run, stopping) {
  const { report, progress, selected, samples, notices } = run;
  const asForeseen = (it) => (it.name === "complete" && hasLeftAsForeseen(run) ? { ...it, verdict: "as_previewed" } : it);
  const checks = report?.checks.map(asForeseen);
  const counts = report ?? progress ?? { replayed: 0, succeeded: 0, failed_again: 0 };
  const verdict = (name) => badge(TONES[name] ?? "neutral", words(name));
  const check = (it) => h("tr", h("td", sentence(words(it.name))), h("td", verdict(it.verdict)), h("td.wide.wrap", it.detail));
  const sample = (it) => h("tr", h("td.name.mono", it.id), h("td", verdict(it.outcome)), h("td.wide.wrap", it.error ?? EVIDENCE[it.evidence]));
  return [
    report ? outcome(run, checks) : h("section.card.padded",
      h("b", { role: "status" }, stopping ?? PHASES[progress?.phase ?? "scanning"]),
      h("progress", { max: selected, value: progress?.replayed, "aria-label": "Replayed messages" })),
    h("div.tiles",
      stat(run.rung ? "Sent back" : "Replayed", number(counts.replayed)),
      stat("Succeeded", number(counts.succeeded)),
      stat("Failed again", h(counts.failed_again ? "span.critical" : "span", number(counts.failed_again))),
      report ? stat(run.rung ? "Left on the rung" : "Left in the lot", number(report.depth_after)) : stat("To go", number(selected - counts.replayed))),
    notices.map((notice) => h("div.banner.warning", sentence(notice))),
    report && card("Checks", h("span.faint.mono", report.id), table(["Check", "Verdict", "Detail"], checks.map(check))),
    report?.archive && card("Edit", null, facts([["The original", h("span.mono", report.archive)]])),
    samples.length > 0 && card("Samples", null, table(["Message", "Outcome", "Detail"], samples.map(sample))),
  ];
}

function outcome(run, checks) {
  const [{ stopped }, name] = [run.report, `The ${noun(run)}`];
  const banner = (tone, title, text) => h(`div.banner.${tone}`, { role: "status" }, h("b", title), " ", text);
  if (stopped) return banner("warning", `${name} ended early.`, STOPS[stopped.reason] ?? sentence(stopped.detail ?? words(stopped.reason)));
  if (checks.some((check) => check.verdict === "fail")) return banner("critical", `${name} is done, but a check failed.`);
  if (hasLeftAsForeseen(run)) return banner("good", `${name} is done.`, `It left ${counted(run.without_target, "message")}, as its preview said.`);
  return banner("good", `${name} is done.`, "No check failed.");
}
