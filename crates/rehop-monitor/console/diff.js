// Two texts, with the stretch in which they differ marked.

import { h } from "./dom.js";

const CONTEXT = 240;

export function diff(before, after) {
  const [old, now] = [before, after].map((text) => text.match(/[\p{L}\p{N}]+|[^]/gu) ?? []);
  const shorter = Math.min(old.length, now.length);
  let [start, end] = [0, 0];
  while (start < shorter && old[start] === now[start]) start++;
  while (start + end < shorter && old.at(-1 - end) === now.at(-1 - end)) end++;
  const [head, tail] = [old.slice(0, start).join(""), old.slice(old.length - end).join("")];
  const side = (label, tag, words) =>
    h("div", h("span.faint", label),
      h("pre", { tabindex: 0 },
        head.length > CONTEXT && "…", head.slice(-CONTEXT),
        h(tag, words.slice(start, words.length - end).join("")),
        tail.slice(0, CONTEXT), tail.length > CONTEXT && "…"));
  return h("div.diff", side("Before", "del.critical", old), side("After", "ins.good", now));
}
