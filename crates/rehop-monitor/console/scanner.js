// What a page shows of the server's last scan of a lot: its age, a new scan's progress, and who has the lot.

import { get } from "./api.js";
import { fill, h, patch } from "./dom.js";
import { number, sentence } from "./format.js";
import { ago, busy, failure } from "./widgets.js";

const SLOW_MS = 200;
const POLL_MS = 400;

// `ask` gets the query's part about freshness, and `show` the answer. Only the latest call of `scan` counts.
export function scanner(lot, slot, ask, show) {
  const [notice, age] = [h("div.notice", { role: "status" }), h("span.faint")];
  let [latest, work] = [0, {}];
  let isShown, isWaiting, scannedAt, error, hasChanged;

  function draw() {
    const [read, depth] = work.scanned ?? [];
    const doing = depth ? `Reading ${number(read)} of ${number(depth)} messages` : work.holder ? `Waiting for ${work.holder}` : "Reading the messages";
    const bar = depth > 0 && h("progress", { max: depth, value: read, "aria-label": "Messages read" });
    const banner = (tone, title, ...more) => h(`div.banner.${tone}`, h("b", title), " ", more);
    const kept = scannedAt && ["What you see was scanned ", ago(scannedAt), "."];
    patch(age, scannedAt && ["scanned ", ago(scannedAt)]);
    if (isWaiting && !isShown) patch(slot, h("div.scanning", busy(doing), bar));
    let text = null;
    if (isWaiting) text = isShown && banner("ready", `${doing}.`, kept, bar);
    else if (error && isShown) text = banner("critical", "It could not be read again.", `${sentence(error.message)}. `, kept);
    else if (work.holder) text = banner("ready", `In use by ${work.holder}.`, kept);
    else if (hasChanged && isShown) text = banner("warning", "Someone has worked on these messages since the scan.", "Some may be gone.");
    patch(notice, text);
  }

  async function update() {
    work = await get("console/work", lot).catch(() => ({}));
    hasChanged ||= Boolean(work.holder) && !work.holder.startsWith("a look");
    draw();
  }

  async function scan(fresh) {
    const mine = ++latest;
    const hadFocus = slot.contains(document.activeElement) && document.activeElement.textContent;
    let isAnswered = false;
    const follow = async () => {
      if (isAnswered || mine !== latest || !slot.isConnected) return;
      isWaiting = true;
      draw();
      await update();
      setTimeout(follow, POLL_MS);
    };
    setTimeout(follow, SLOW_MS);
    const [answer, fault] = await ask(fresh === true ? { fresh } : freshness(lot)).then((it) => [it], (it) => [null, it]);
    isAnswered = true;
    if (mine !== latest) return;
    [isWaiting, error] = [false, fault];
    if (!fault) {
      hasChanged &&= answer?.scanned_at === scannedAt;
      [isShown, scannedAt] = [true, answer?.scanned_at];
      fill(slot, show(answer));
    } else if (fresh !== true || !isShown) {
      // What is there answers another question, so it cannot stay.
      [isShown, scannedAt] = [false, null];
      fill(slot, failure(lot.rung ? "The rung cannot be read" : "The parking lot cannot be read", fault, () => scan(true)));
    }
    draw();
    if (hadFocus) [...slot.querySelectorAll("button")].find((it) => it.textContent === hadFocus)?.focus();
  }

  return { scan, update, notice, age };
}

// A rung empties by itself, so an old scan of it is of no use.
export const freshness = (lot) => (lot.rung ? {} : { kept: true });
