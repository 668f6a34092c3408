import { actions } from "../actions.js";
import { get, link } from "../api.js";
import { bar, trend } from "../chart.js";
import { findings, isErrorQueue, notScanned, sources } from "../discovery.js";
import { fill, h, patch } from "../dom.js";
import { counted, number, percent, sentence, span, waiting } from "../format.js";
import { ladder } from "../ladder.js";
import { scanner } from "../scanner.js";
import { ago, alertRow, card, empty, facts, heading, stat, table, withCode } from "../widgets.js";

export function queue({ vhost, queue: name = "" }, session) {
  const lot = { vhost, queue: name };
  const [live, groups, change, buttons] = [h("div.stack"), h("div"), h("span.faint"), h("div.tools")];
  const [found, rungs, tiles] = [h("div"), h("div.notice"), h("div.notice")];
  let series, look, isAsked, isForeign;

  const { scan, update: updateScan, notice, age } = scanner(lot, groups, (age) => get("api/groups", { ...lot, ...age }), (answer) => {
    look = answer;
    fill(change);
    fill(buttons, look.depth > 0 && [
      h("a.button", { href: link("messages", lot) }, "Browse messages"),
      actions(session, lot, () => ({}), "all"),
    ]);
    return groupTable(look, lot, isForeign);
  });
  const ask = (fresh) => {
    isAsked = true;
    scan(fresh);
  };

  async function update(status) {
    const index = status.queues.findIndex((it) => it.name === name && (vhost ?? it.vhost) === it.vhost);
    const queue = status.queues[index];
    const isOff = queue?.discovered?.not_scanned;
    isForeign = queue && isErrorQueue(queue);
    if (session.role === "counts") patch(groups, empty("lock", "Your role shows only the counts of this queue"));
    else if (!isAsked && isOff) patch(groups, notScanned(queue.discovered, () => ask(true)));
    else if (!isAsked) ask();
    if (!queue) return;
    if (session.role !== "counts") {
      updateScan();
      patch(rungs, rungTable(queue, lot, session));
    }
    const vhosts = status.vhosts.filter((it) => it.name === queue.vhost);
    patch(found, findings(vhosts, Infinity, null, ({ object, path }) => object.name === name || path.some((hop) => hop.name === name)));
    const alerts = status.alerts.filter((alert) => alert.queue === name && alert.vhost === queue.vhost);
    if (look && queue.parked != null) {
      const isSame = queue.parked === look.depth || new Date(status.at) < new Date(look.scanned_at);
      patch(change, !isSame && `The lot now holds ${number(queue.parked)};`);
    }
    const draw = () => {
      patch(live, overviewOf(queue, alerts, series));
      patch(tiles, !isForeign && trends(queue, series));
    };
    draw();
    series = (await get("console/trends", { rows: index }).catch(() => null))?.[1] ?? series;
    draw();
  }

  const tools = [change, age, session.role !== "counts" && h("button.quiet", { onclick: () => ask(true) }, "Refresh")];
  return { content: [heading([["Overview", link("")]], name, buttons), notice, live, card("Failure groups", tools, groups), rungs, tiles, found], update };
}

function overviewOf(queue, alerts, series) {
  return [
    h("div", queue.missing.length > 0 &&
      h("div.banner.critical", h("b", `The broker lacks ${queue.missing.join(", ")}.`), !queue.discovered && [" Run ", h("code", "rehop apply"), "."])),
    h("div", alerts.length > 0 && h("section.card", { "aria-label": "Alerts" }, h("ul", alerts.map(alertRow)))),
    isErrorQueue(queue) ? errorQueue(queue, series) : workQueue(queue),
  ];
}

const share = (value) => (value == null ? "–" : percent(value));
const oldest = (queue) => (queue.parked === 0 ? "–" : span(queue.oldest_parked_seconds));
const scanError = (queue) => h("div.faint", queue.scan_error && withCode(`The last scan for ages did not run. ${sentence(queue.scan_error)}.`));

function workQueue(queue) {
  return [
    h("div.split",
      card("Retry ladder", h("span.faint", counted(queue.consumers, "consumer")), ladder(queue)),
      card("Parking", null, facts([
        ["Oldest", oldest(queue)],
        ["Last minute", number(queue.parked_last_minute)],
        ["Share parked, last 5 min", share(queue.parked_share)],
        ["Replay success", share(queue.replay_success)],
        ["Stuck", number(queue.stuck)],
        ["Retention", queue.retention_seconds == null ? "unlimited" : span(queue.retention_seconds)],
      ]))),
    scanError(queue),
  ];
}

const trends = (queue, series) =>
  h("div.tiles",
    stat("Ready", number(queue.ready), trend(series, "ready")),
    stat("Waiting to retry", number(waiting(queue)), trend(series, "waiting")),
    stat("Parked", number(queue.parked), trend(series, "parked")));

function errorQueue(queue, series) {
  return [
    h("div.split.even",
      card("Error queue", h("span.faint", `in vhost ${queue.vhost}`), facts([
        ["Found by", queue.discovered.found_by === "name" ? "its name" : "a dead-letter route"],
        ["Failed in", sources(queue, Infinity) || "the queue that each message names"],
        ["Oldest", oldest(queue)],
        ["Last minute", number(queue.parked_last_minute)],
        ["Message TTL", queue.retention_seconds == null ? "none" : span(queue.retention_seconds)],
      ])),
      stat("Messages", number(queue.parked), trend(series, "parked"))),
    scanError(queue),
  ];
}

// From the counts alone: a rung is read only when someone asks.
function rungTable(queue, lot, session) {
  const row = ({ number: at, delay, waiting, retired }) => {
    const rung = { ...lot, rung: `${at}.${delay}` };
    return h("tr",
      h("td.wide", h("a.row", { href: link("messages", rung) }, `Rung ${at}`), retired && h("span.faint", " retired")),
      h("td.number", delay),
      h("td.number", h("b", number(waiting))),
      h("td.number", actions(session, rung, () => ({}), "all")));
  };
  const used = queue.rungs.filter((rung) => rung.waiting !== 0);
  return used.length > 0 && card("Waiting to retry", null, table(["Rung", ">Delay", ">Messages", ">Action"], used.map(row)));
}

function groupTable(look, lot, isForeign) {
  if (!look.depth && isForeign) return empty("good", "The error queue is empty");
  if (!look.depth) return empty("good", "The parking lot is empty", h("p", "Messages that run out of attempts will wait here."));
  const row = (group) =>
    h("tr",
      h("td.wide", h("div.clip", h("a.row", { href: link("messages", { ...lot, group: group.id }), title: group.title }, group.title)),
        !group.title.includes(group.example_error) &&
          h("div.clip.error-text", { title: group.example_error }, "such as: ", group.example_error)),
      h("td.number", h("b", number(group.count))),
      h("td.spark", bar(group.count / look.matched)),
      h("td.number", ago(group.oldest)),
      h("td.number", ago(group.newest)));
  return [
    table(["Error", ">Messages", "Share", ">First parked", ">Last parked"], look.groups.map(row)),
    look.ungrouped > 0 && h("footer.pager", `Smaller groups hold ${counted(look.ungrouped, "more message")}.`),
  ];
}
