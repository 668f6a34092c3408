import { actions } from "../actions.js";
import { get, link } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, counted, number, rungName } from "../format.js";
import { scanner } from "../scanner.js";
import { ago, card, empty, heading, pager, table, trailTo } from "../widgets.js";

const PAGE = 50;

export function messages({ vhost, queue = "", rung, group, search = "", json = "", offset: first }, session) {
  const lot = { vhost, queue, rung };
  const whole = rung ? `Waiting on ${rungName(rung)}` : "Parked messages";
  const [top, list, title] = [h("div"), h("div"), h("span", "Messages")];
  let offset = Number(first) || 0;

  const query = () => ({ ...lot, group, search, json });
  const filter = () => {
    const at = json.indexOf("=");
    return { group, search: search || undefined, json: json ? { [json.slice(0, at)]: json.slice(at + 1) } : undefined };
  };
  const drawTop = (name, buttons) => fill(top, heading(trailTo(lot), name, buttons));
  const { scan, update, notice, age } = scanner(lot, list, (age) => get("api/messages", { ...query(), offset, ...age }), (page) => {
    const name = group ? page.group_title || page.messages[0]?.class || "Failure group" : whole;
    if (top.isConnected) drawTop(name, page.matched > 0 && actions(session, lot, filter, search || json ? "matches" : group ? "group" : "all"));
    fill(title, counted(page.matched, "message"));
    if (page.messages.length) return [messageTable(page, { ...lot, group }), pager(offset, PAGE, page.matched, turnTo)];
    if (page.matched) return empty("search", "This page is past the end", h("button", { onclick: () => turnTo(0) }, "Go to the first"));
    if (search || json) return empty("search", "No message matches", h("p", "The search covers ids, errors, routing keys and bodies. Masked values are never found. A JSON field must have exactly that value."));
    return empty("good", group ? "Nothing is left in this group" : rung ? "Nothing waits on this rung" : "The parking lot is empty");
  });

  // The address follows, so that Back from a message returns here.
  function turnTo(first) {
    offset = first;
    history.replaceState(null, "", link("messages", { ...query(), offset: offset || null }));
    scan();
  }

  const input = h("input", { type: "search", value: search, maxlength: 500, placeholder: "Id, error, key or body", "aria-label": "Search the messages" });
  const field = h("input", { name: "json", value: json, maxlength: 500, pattern: "/.*=.*", placeholder: "JSON: /customer/id=42", "aria-label": "A JSON field and its value, such as /customer/id=42" });
  const onsubmit = (event) => {
    event.preventDefault();
    [search, json] = [input.value.trim(), field.value];
    turnTo(0);
  };
  input.oninput = (event) => search && !input.value && onsubmit(event);

  drawTop(group ? "Failure group" : whole);
  scan();
  const tools = [age, h("button.quiet", { onclick: () => scan(true) }, "Refresh"),
    h("form.inline", { role: "search", onsubmit }, input, field, h("button", "Search"))];
  return { content: [top, notice, card(title, tools, list)], update };
}

function messageTable(page, place) {
  const isShared = page.messages.some((message) => message.queue !== place.queue);
  const row = (message) =>
    h("tr",
      h("td.name", h("a.row.mono", { href: link("message", { ...place, id: message.id }) }, message.id)),
      h("td.wide", h("div.clip.error-text", h("span.class", message.class), " ", message.error)),
      isShared && h("td.name", message.queue ?? h("span.faint", "unknown")),
      h("td.name.mono", message.routing_key),
      h("td.number", number(message.attempts)),
      h("td.number", bytes(message.body_bytes)),
      !place.rung && h("td.number", ago(message.parked_at)));
  return table(["Id", "Error", ...(isShared ? ["Failed in"] : []), "Routing key", ">Attempts", ">Size", ...(place.rung ? [] : [">Parked"])], page.messages.map(row));
}
