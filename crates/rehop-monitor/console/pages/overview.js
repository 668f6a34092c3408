import { get, link } from "../api.js";
import { trend } from "../chart.js";
import { findings, isErrorQueue, sources } from "../discovery.js";
import { h, patch } from "../dom.js";
import { counted, number, span, total, waiting } from "../format.js";
import { alertRow, badge, card, count, empty, heading, icon, pager, stat, table, toneOf } from "../widgets.js";

const ROWS = 50;
const FEW_ALERTS = 5;
const RANK = { critical: 0, warning: 1, neutral: 2 };

export function overview(_, session) {
  const [tiles, alerts, found] = [h("div.tiles"), h("div"), h("div")];
  let [status, alertsShown, findingsShown, totals, trends] = [null, FEW_ALERTS, FEW_ALERTS, null, new Map()];
  const oninput = () => {
    for (const list of lists) list.offset = 0;
    update(status);
  };
  const list = (title, has, headings, row, none) => {
    const [slot, label] = [h("div"), `Filter the ${title.toLowerCase()}`];
    const filter = h("input", { type: "search", placeholder: "Filter by name", "aria-label": label, oninput });
    return { has, headings, row, none, slot, filter, offset: 0, card: card(title, filter, slot) };
  };
  const lists = [
    list("Work queues", (queue) => !isErrorQueue(queue),
      ["Queue", "State", ">Ready", ">Unacked", ">Consumers", ">Retrying", ">Stuck", ">Parked", ">Oldest", "Parked over time"],
      queueRow, session.discovers ? null : "The topology has no queue with a parking lot"),
    list("Error queues", isErrorQueue, ["Queue", "State", "Failed in", ">Messages", ">Oldest", "Over time"],
      errorQueueRow, session.discovers ? "No error queue has been found" : null),
  ];

  function drawList(list, all) {
    const own = all.filter(({ queue }) => list.has(queue));
    const rows = own.filter(({ queue }) => queue.name.toLowerCase().includes(list.filter.value.trim().toLowerCase()));
    if (list.offset >= rows.length) list.offset = 0;
    const shown = rows.slice(list.offset, list.offset + ROWS);
    const turnTo = (first) => {
      list.offset = first;
      update(status);
    };
    list.card.hidden = !own.length && !list.none;
    patch(list.slot, rows.length
      ? [table(list.headings, shown.map((row) => list.row(row, status, trends.get(row.index)))), pager(list.offset, ROWS, rows.length, turnTo)]
      : empty("search", own.length ? "No queue has that in its name" : list.none));
    return shown.map((row) => row.index);
  }

  function draw() {
    patch(tiles, summary(status, totals));
    patch(alerts, alertList(status, alertsShown, () => draw((alertsShown += ROWS))));
    patch(found, findings(status.vhosts, findingsShown, () => draw((findingsShown += ROWS))));
    const all = ranked(status);
    return lists.flatMap((list) => drawList(list, all));
  }

  async function update(latest) {
    status = latest;
    const rows = draw();
    const series = await get("console/trends", { rows: rows.join() }).catch(() => null);
    if (!series) return;
    totals = series[0];
    trends = new Map(rows.map((row, at) => [row, series[at + 1]]));
    draw();
  }

  return { content: [heading([], "Overview"), tiles, alerts, lists.map((list) => list.card), found], update };
}

// Those that need a person come first.
function ranked(status) {
  const key = (vhost, queue) => JSON.stringify([vhost, queue]);
  const alerts = Map.groupBy(status.alerts, (alert) => key(alert.vhost, alert.queue));
  const rank = ({ alerts }) => (alerts.length ? RANK[toneOf(alerts[0])] : 3);
  return status.queues
    .map((queue, index) => ({ queue, index, alerts: alerts.get(key(queue.vhost, queue.name)) ?? [] }))
    .sort((a, b) => rank(a) - rank(b) || Boolean(b.queue.parked) - Boolean(a.queue.parked));
}

function summary(status, series) {
  const firing = status.alerts.filter((alert) => alert.state === "firing");
  const work = status.queues.filter((queue) => !isErrorQueue(queue));
  const tile = (label, name, queues, read) => {
    const counts = queues.map(read);
    const isPartial = counts.includes(null) && total(counts) != null;
    return stat(label, number(total(counts)) + (isPartial ? "+" : ""), trend(series, name));
  };
  const pending = status.alerts.length - firing.length;
  return [
    work.length > 0 && [tile("Ready", "ready", work, (queue) => queue.ready), tile("Waiting to retry", "waiting", work, waiting)],
    status.queues.length > 0 &&
      tile(work.length < status.queues.length ? "Failed messages" : "Parked", "parked", status.queues, (queue) => queue.parked),
    stat("Alerts firing", h(`span.${firing[0]?.severity ?? ""}`, number(firing.length)),
      h("p.faint", `${number(pending)} pending · ${counted(status.queues.length, "queue")} watched`)),
  ];
}

function alertList(status, shown, more) {
  if (!status.alerts.length) return h("section.card.calm", icon("good"), h("b", "All quiet."), "No alert is firing or pending.");
  const hidden = status.alerts.length - shown;
  const drift = (vhost) =>
    h("details.drift", h("summary", `How vhost ${vhost.name} differs from the file`),
      h("pre", vhost.differences.join("\n"),
        vhost.drift > vhost.differences.length && `\nand ${number(vhost.drift - vhost.differences.length)} more`));
  return card("Alerts", hidden > 0 && h("button.quiet", { onclick: more }, `Show more (${number(hidden)})`),
    h("ul", status.alerts.slice(0, shown).map(alertRow)),
    status.vhosts.filter((vhost) => vhost.drift).map(drift));
}

function nameAndState({ queue, alerts }, status) {
  const firing = alerts.filter((alert) => alert.state === "firing");
  let state = badge("good", "ok");
  if (queue.missing.length) state = badge("critical", "missing");
  else if (firing.length) state = badge(firing[0].severity, counted(firing.length, "alert"));
  else if (queue.parked == null || (queue.ready == null && !isErrorQueue(queue))) state = badge("neutral", "unknown");
  else if (alerts.length) state = badge("neutral", "pending");
  return [
    h("td.name", h("a.row", { href: link("queue", { vhost: queue.vhost, queue: queue.name }) }, queue.name),
      status.vhosts.length > 1 && h("span.faint", ` in ${queue.vhost}`)),
    h("td", state),
  ];
}

function lotCells(queue, series) {
  const why = queue.oldest_parked_seconds == null && queue.discovered?.not_scanned;
  let oldest = h("td.number", span(queue.oldest_parked_seconds));
  if (queue.parked === 0) oldest = h("td.number.faint", "–");
  else if (why) oldest = h("td.number.faint", { title: why }, "not scanned");
  return [count(queue.parked, "parked"), oldest, h("td.spark", trend(series, "parked"))];
}

function queueRow(row, status, series) {
  const { queue, alerts } = row;
  return h("tr",
    nameAndState(row, status),
    [queue.ready, queue.unacked, queue.consumers, waiting(queue)].map((value) => count(value)),
    count(queue.stuck, alerts.some((alert) => alert.state === "firing" && alert.kind === "stuck_for") ? "critical" : ""),
    lotCells(queue, series));
}

function errorQueueRow(row, status, series) {
  return h("tr", nameAndState(row, status), h("td.wide.faint", h("div.clip", sources(row.queue, 3) || "–")), lotCells(row.queue, series));
}
