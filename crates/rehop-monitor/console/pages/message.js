import { actions } from "../actions.js";
import { get, link } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, counted, hexDump, indented, moment, number, rungName, sentence, words } from "../format.js";
import { scanner } from "../scanner.js";
import { badge, card, empty, facts, heading, replayCommand, trailTo } from "../widgets.js";

const PARKERS = { middleware: "the middleware", broker: "the broker", publisher: "a publisher" };

export function message({ vhost, queue = "", rung, id = "", group }, session) {
  const lot = { vhost, queue, rung };
  const [top, slot] = [h("div", heading(trailTo(lot), id)), h("div.stack")];
  const orGone = (error) => (error.status === 404 ? null : Promise.reject(error));
  const { scan, update, notice, age } = scanner(lot, slot, (age) => get("api/message", { ...lot, id, ...age }).catch(orGone), (found) => {
    if (!found) {
      fill(top, heading(trailTo(lot), id));
      return h("section.card", rung
        ? empty("search", "This message is not on this rung now", h("p", "Its delay may have ended."))
        : empty("search", "This message is not parked now", h("p", "It may have been replayed or discarded.")));
    }
    const list = rung ? ["Waiting", link("messages", lot)] : [found.class || "Group", link("messages", { ...lot, group: group ?? found.group })];
    const mayEdit = !rung && session.allows_writes && session.role === "act";
    const tools = [age, h("button.quiet", { onclick: () => scan(true) }, "Refresh"),
      mayEdit && h("a.button", { href: link("edit", { ...lot, id }) }, "Edit"),
      actions(session, lot, () => ({ ids: [id] }), "message")];
    if (top.isConnected) fill(top, heading([...trailTo(lot), list], id, tools));
    return details(found, lot);
  });
  scan();
  return { content: [top, notice, slot], update };
}

function details(message, { vhost, rung }) {
  const values = (all, none) => {
    const shown = (value) => h("span.mono", typeof value === "string" ? value : JSON.stringify(value));
    const pairs = Object.entries(all).map(([name, value]) => [name, shown(value)]);
    return pairs.length ? facts(pairs) : h("p.padded.faint", none);
  };
  const { decoded } = message;
  const shown = decoded ?? message;
  const size = bytes(message.body_bytes) + (decoded ? `, decoded from ${decoded.from}` : "") +
    (shown.body == null ? ", not UTF-8" : "") + (shown.body_truncated ? "; only its start is shown" : "");
  const body = shown.body == null ? hexDump(shown.body_base64) : indented(shown.body);
  return [
    message.replay_command && h("div.banner.warning", h("b", "A replay leaves this message:"), ` ${message.stays_because ?? "it names no queue"}.`,
      replayCommand(message.replay_command, vhost)),
    h("section.card.error", h("header", h("h2", message.class), message.reason !== "unknown" && badge("critical", words(message.reason))), h("pre", message.error),
      message.stack && h("details.drift", h("summary", "Stack trace"), h("pre.body", { tabindex: 0 }, message.stack))),
    h("div.split.even",
      h("div.stack",
        card("Attempts", null, h("ol.timeline", timeline(message, rung))),
        card("Body", h("span.faint", size),
          decoded?.problem && h("p.padded.warning", `${sentence(decoded.problem)}.`),
          body ? h("pre.body", { tabindex: 0 }, body) : h("p.padded.faint", "The body is empty."))),
      h("div.stack",
        card("Delivery", null, facts([
          ["Failed in", message.queue == null ? "unknown" : h("span.mono", message.queue)],
          ["Framework", message.framework],
          ["Exchange", h("span.mono", message.exchange || "(default)")],
          ["Routing key", h("span.mono", message.routing_key)],
          ["Failed attempts", number(message.attempts)],
          ["Replays", number(message.replays)],
          ["Body", message.edited ? "edited in a replay" : null],
          ["Consumer", message.consumer],
        ])),
        card("Headers", null, values(message.headers, "It has none of its own.")),
        card("Properties", null, values(message.properties, "It has none.")))),
  ];
}

// The broker keeps one entry for each queue and reason, so failures are put between the waits.
function timeline(message, waitsOn) {
  const step = (tone, text, time) => h(`li.${tone}`, h("span", text), time && h("time.faint", tone === "waiting" && "until ", moment(time)));
  const rungOf = (entry) =>
    entry.reason === "expired" && entry.queue.match(/\.retry\.(\d+)\.([^.]+)$/);
  const waits = message.history.filter(rungOf).sort((a, b) => rungOf(a)[1] - rungOf(b)[1]);
  const isFailure = (entry) => entry.reason === "rejected" && entry.queue === message.queue;
  const others = message.history.filter((entry) => !rungOf(entry) && !isFailure(entry));
  const other = (entry) => step("neutral", `Left ${entry.queue}: ${words(entry.reason)}${entry.count > 1 ? `, ${entry.count} times` : ""}`, entry.first_at);
  const isEarlier = (entry) => entry.queue !== message.queue;
  const failed = (from, to, time) => step("critical", from === to ? `Attempt ${from} failed` : `Attempts ${from} to ${to} failed`, time);

  const steps = others.filter(isEarlier).map(other);
  if (message.replays) steps.push(step("ready", `Replayed ${counted(message.replays, "time")}`));
  let done = 0;
  for (const wait of waits) {
    const [, rung, delay] = rungOf(wait);
    const last = Math.min(done + wait.count, message.attempts ?? Infinity);
    if (last > done) steps.push(failed(done + 1, last, done ? null : message.first_failed_at));
    steps.push(step("waiting", `Waited ${delay} on rung ${rung}${wait.count > 1 ? `, ${wait.count} times` : ""}`, wait.first_at));
    done = last;
  }
  if (message.attempts > done) steps.push(failed(done + 1, message.attempts, done ? null : message.first_failed_at));
  steps.push(others.filter((entry) => !isEarlier(entry)).map(other));
  if (waitsOn) return [steps, step("waiting", sentence(`waiting on ${rungName(waitsOn)}`))];
  steps.push(step("parked", sentence(`parked by ${(message.parked_by === "publisher" && message.framework) || PARKERS[message.parked_by]}`), message.parked_at));
  return steps;
}
