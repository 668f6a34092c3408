// A work queue's ladder: failures go right along the top, and return below after their delay.

import { h, svg } from "./dom.js";
import { counted, number } from "./format.js";

const BOX = { top: 58, width: 148, height: 84, gap: 36 };
const [RAIL, RETURN] = [24, 172];

export function ladder(queue) {
  const left = (place) => 2 + place * (BOX.width + BOX.gap);
  const middle = (place) => left(place) + BOX.width / 2;
  const bottom = BOX.top + BOX.height;
  const lot = queue.rungs.length + 1;
  const current = queue.rungs.filter((rung) => !rung.retired).length;

  const box = (place, tone, title, value, note) =>
    svg(`g.box.${value === 0 ? "idle" : tone}`, { transform: `translate(${left(place)} ${BOX.top})` },
      svg("rect", { width: BOX.width, height: BOX.height, rx: 10 }),
      svg("text.title", { x: 14, y: 23 }, title),
      svg("text.value", { x: 14, y: 51 }, number(value)),
      svg("text.note", { x: 14, y: 70 }, note));
  const drop = (place, label) => [
    svg("path.wire", { d: `M${middle(0)} ${BOX.top}V${RAIL + 8}q0-8 8-8H${middle(place) - 8}q8 0 8 8V${BOX.top - 7}` }),
    svg("path.tip", { d: `M${middle(place)} ${BOX.top - 1}l-4-8h8z` }),
    svg("text.note", { x: middle(place) - 6, y: RAIL - 8, "text-anchor": "end" }, label),
  ];
  const back = (place) =>
    svg("path.wire", { d: `M${middle(place)} ${bottom}V${RETURN - 8}q0 8-8 8H${middle(0) + 8}q-8 0-8-8V${bottom + 7}` });
  const rung = (rung, at) => {
    const repeats = rung.number === current && queue.attempts - 1 > current;
    let label = repeats ? `failures ${current} to ${queue.attempts - 1}` : `failure ${rung.number}`;
    if (rung.number === current && !queue.attempts) label = `from failure ${current}`;
    return [
      !rung.retired && drop(at + 1, label),
      back(at + 1),
      box(at + 1, "waiting", `Wait ${rung.delay}`, rung.waiting, rung.retired ? "retired rung" : `rung ${rung.number}`),
    ];
  };

  const [width, height] = [left(lot) + BOX.width + 2, lot > 1 ? RETURN + 24 : bottom + 4];
  return h("div.scroll.ladder", { tabindex: 0, role: "group", "aria-label": "The retry ladder" },
    svg("svg", { width, height, viewBox: `0 0 ${width} ${height}` },
      box(0, "ready", "Work queue", queue.ready, `ready · ${number(queue.unacked)} unacked`),
      queue.rungs.map(rung),
      drop(lot, queue.attempts ? `after ${counted(queue.attempts, "attempt")}` : "after the last attempt"),
      box(lot, "parked", "Parking lot", queue.parked, "parked"),
      lot > 1 && svg("path.tip", { d: `M${middle(0)} ${bottom + 1}l-4 8h8z` }),
      lot > 1 && svg("text.note", { x: middle(0) + 10, y: RETURN + 17 }, "back for the next attempt")));
}
