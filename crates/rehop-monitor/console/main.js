// Routing, polling and the frame around the pages.
//
// A page is a function of its query and the session. It gives its `content`, and may give an
// `update` that is called with each new status.

import { get, keepToken, link } from "./api.js";
import { fill, h, patch } from "./dom.js";
import { clock, secondsSince, sentence, span } from "./format.js";
import { activity } from "./pages/activity.js";
import { edit } from "./pages/edit.js";
import { message } from "./pages/message.js";
import { messages } from "./pages/messages.js";
import { overview } from "./pages/overview.js";
import { queue } from "./pages/queue.js";
import { run } from "./pages/run.js";
import { unlock } from "./pages/unlock.js";
import { badge, busy, empty, withCode } from "./widgets.js";

const PAGES = new Map(Object.entries({ "": overview, queue, messages, message, edit, run, activity }));
const POLL_MS = 2000;
const OUTAGE_REMEMBERED_S = 600;

const byId = (id) => document.getElementById(id);
let session, status, page, isLocked;

function show(next) {
  page = next;
  fill(byId("page"), page.content);
  if (status) page.update?.(status);
  scrollTo(0, 0);
  (byId("page").querySelector("[autofocus]") ?? byId("page")).focus({ preventScroll: true });
}

function route() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (token) {
    keepToken(token);
    history.replaceState(null, "", link(""));
    session = null;
  }
  if (!session) return refresh();
  const [, name, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const lost = () => ({ content: empty("search", "There is no such page", h("a", { href: link("") }, "Go to the overview")) });
  const isActivity = name === "activity" || name === "run";
  byId("to-overview").ariaCurrent = isActivity ? null : "page";
  byId("to-activity").ariaCurrent = isActivity ? "page" : null;
  const asked = Object.fromEntries(new URLSearchParams(query));
  // The role only decides what is offered. The server checks each request.
  const role = status.queues.find((it) => it.name === asked.queue && (asked.vhost ?? it.vhost) === it.vhost)?.role ?? "act";
  show((PAGES.get(name) ?? lost)(asked, { ...session, role }));
}

async function refresh() {
  try {
    const found = session ?? (await get("console/session"));
    status = await get("api/status");
    isLocked = false;
    const isFirst = !session;
    session = found;
    frame(null);
    if (isFirst) route();
    else page.update?.(status);
  } catch (error) {
    if (error.status === undefined) throw error;
    if (error.status !== 401 && error.status !== 403) return frame(error);
    if (isLocked) return;
    [session, status, isLocked] = [null, null, true];
    frame(null);
    const refusal = () => h("section.card.narrow", empty("lock", "You have no access", h("p", withCode(error.message))));
    show(error.status === 401 ? unlock(refresh) : { content: refusal() });
  }
}

function frame(error) {
  const banner = (tone, title, text) => h(`div.banner.${tone}`, h("b", title), " ", text);
  const vhosts = status?.vhosts ?? [];
  const out = vhosts.find((vhost) => vhost.error);
  const back = vhosts.find((it) => it.last_outage && secondsSince(it.last_outage) < OUTAGE_REMEMBERED_S);
  const age = status ? secondsSince(status.at) : 0;
  let [state, notice] = [badge("good", "Live"), null];
  if (error) {
    state = badge("critical", "Offline");
    notice = banner("critical", `${sentence(error.message)}.`,
      `${status ? `What you see is from ${clock(status.at)}. ` : ""}Trying again.`);
  } else if (out && vhosts.some((vhost) => !vhost.error)) {
    const others = vhosts.filter((vhost) => vhost.error).length - 1;
    state = badge("warning", "Partly read");
    notice = banner("critical", `Vhost ${out.name}${others ? ` and ${others} more` : ""} cannot be read.`, sentence(out.error));
  } else if (out) {
    state = badge("critical", "No broker");
    notice = banner("critical", "The broker cannot be read.", `Counts are unknown until it is back. ${sentence(out.error)}`);
  } else if (back) {
    notice = banner("good", "The broker is back.", `It could not be read until ${clock(back.last_outage)}.`);
  }
  if (!error && !out && age > 30) state = badge("warning", `${span(age)} old`);
  patch(byId("banners"), notice);
  patch(byId("connection"), status && [h("span.address", status.broker, vhosts.length === 1 && ` · ${vhosts[0].name}`), state, session?.person && h("span.person", session.person)]);
}

// "/" goes to the search box, and j and k or the arrows move between the rows of a table.
function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, dialog")) return;
  const rows = [...document.querySelectorAll("a.row")];
  const at = rows.indexOf(event.target);
  const step = { j: 1, k: -1, ...(at >= 0 && { ArrowDown: 1, ArrowUp: -1 }) }[event.key];
  const next = event.key === "/" ? document.querySelector("input[type=search]") : rows[at + step];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

async function poll() {
  try {
    if (!document.hidden && !isLocked) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

addEventListener("hashchange", route);
addEventListener("keydown", onKey);
addEventListener("click", ({ target }) => {
  if (!target.closest("a, button") && getSelection().isCollapsed) target.closest("tr")?.querySelector("a.row")?.click();
});
byId("skip").onclick = () => byId("page").focus();
fill(byId("page"), busy("Asking the broker"));
route().finally(() => setTimeout(poll, POLL_MS));
