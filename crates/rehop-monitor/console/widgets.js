// The pieces that several pages share.

import { link } from "./api.js";
import { h, svg } from "./dom.js";
import { moment, number, secondsSince, sentence, span, words } from "./format.js";

const ICONS = {
  good: "M5 12.5l4.5 4.5L19 7.5",
  bad: "M12 6v8m0 4v.01",
  search: "M10.5 16a5.5 5.5 0 1 0 0-11 5.5 5.5 0 0 0 0 11zm4-1.5L19 19",
  lock: "M6 11h12v8H6zm3 0V8a3 3 0 0 1 6 0v3",
  clock: "M12 19a7 7 0 1 0 0-14 7 7 0 0 0 0 14zm0-10.5V12l2.5 1.5",
};

export const icon = (name) =>
  svg(`svg.icon.${name}`, { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

export const badge = (tone, text) => h(`span.badge.${tone}`, text);

export const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

export const ago = (time) =>
  time ? h("time", { datetime: time, title: moment(time) }, `${span(secondsSince(time))} ago`) : "unknown";

export const card = (title, tools, ...body) =>
  h("section.card", h("header", h("h2", title), h("div.tools", tools)), body);

export const empty = (name, title, ...more) => h("div.empty", icon(name), h("h3", title), more);

export const busy = (text) => h("div.empty", { role: "status" }, h("span.spinner"), h("p", text));

export const failure = (title, error, retry) =>
  h("div", { role: "alert" },
    empty("bad", title, h("p", sentence(error.message)), retry && h("button", { onclick: retry }, "Try again")));

export const facts = (pairs) =>
  h("dl.facts", pairs.filter(([, value]) => value != null).map(([name, value]) => [h("dt", name), h("dd", value)]));

export const stat = (label, value, ...more) => h("div.stat", h("span.label", label), h("strong", value), more);

export function count(value, tone = "") {
  if (value == null) return h("td.number.faint", { title: "The broker has not given this count" }, "?");
  return h(`td.number.${value ? tone : "faint"}`, number(value));
}

// A heading that starts with ">" is that of a column of numbers.
export function table(headings, rows) {
  const heading = (text) => h(text[0] === ">" ? "th.number" : "th", { scope: "col" }, text.replace(">", ""));
  return h("div.scroll", h("table", h("thead", h("tr", headings.map(heading))), h("tbody", rows)));
}

export function pager(offset, size, all, go) {
  if (all <= size && !offset) return null;
  const step = (label, to) => {
    const isOff = to < 0 || to >= all;
    return h("button", { "aria-disabled": String(isOff), onclick: () => isOff || go(to) }, label);
  };
  return h("footer.pager",
    h("span", `${number(offset + 1)} to ${number(Math.min(all, offset + size))} of ${number(all)}`),
    step("Previous", offset - size),
    step("Next", offset + size));
}

export function heading(trail, title, ...tools) {
  document.title = `${title} · rehop`;
  const crumbs = trail.map(([text, href]) => h("a", { href }, text));
  return h("div.heading",
    h("div", crumbs.length > 0 && h("nav.trail", { "aria-label": "Breadcrumb" }, crumbs), h("h1", title)),
    h("div.tools", tools));
}

export const trailTo = ({ vhost, queue }) => [["Overview", link("")], [queue, link("queue", { vhost, queue })]];

export const toneOf = (alert) => (alert.state === "pending" ? "neutral" : alert.severity);

export function alertRow(alert) {
  const { vhost, queue } = alert;
  return h("li.alert",
    badge(toneOf(alert), alert.state === "pending" ? "pending" : alert.severity),
    h("div",
      queue == null ? h("b", `vhost ${vhost}`) : h("a", { href: link("queue", { vhost, queue }) }, queue),
      h("span.summary", { title: words(alert.kind) }, sentence(alert.summary)),
      alert.state === "firing" && h("p.help", withCode(alert.help))),
    h("span.faint", `for ${span(secondsSince(alert.since))}`));
}

// Only the command line can be told where a message belongs.
export const replayCommand = (command, vhost) =>
  command && h("div.way-out",
    h("p", "To send one to a queue of your choice, run this with ", h("code", "REHOP_URL"), ` naming ${vhost ? `vhost ${vhost}` : "its vhost"}:`),
    h("pre.command", command));
