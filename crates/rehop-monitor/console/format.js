// Numbers, times and bodies as text.

const NUMBER = new Intl.NumberFormat("en");
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"]];

export const number = (value) => (value == null ? "?" : NUMBER.format(value));

export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const percent = (share) => `${+(share * 100).toFixed(1)}%`;

export const words = (name) => name.replaceAll("_", " ");

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const actionName = (action) => sentence(words(String(action)));

export const rungName = (rung) => `rung ${rung.replace(".", " (")})`;

export const secondsSince = (time) => Math.max(0, (Date.now() - new Date(time)) / 1000);

export const clock = (time) => new Date(time).toLocaleTimeString();

export const moment = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function span(seconds) {
  if (seconds == null) return "?";
  const [length, unit] = UNITS.find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.floor(seconds / length)} ${unit}`;
}

export function bytes(size) {
  if (size < 1024) return `${size} B`;
  return size < 2 ** 20 ? `${(size / 1024).toFixed(1)} KiB` : `${(size / 2 ** 20).toFixed(1)} MiB`;
}

// The sum of what is known, or null if nothing is.
export function total(counts) {
  const known = counts.filter((count) => count != null);
  return known.length ? known.reduce((a, b) => a + b) : null;
}

export const waiting = (queue) =>
  queue.ready == null || queue.rungs.some((rung) => rung.waiting == null)
    ? null
    : total([0, ...queue.rungs.map((rung) => rung.waiting)]);

// Indents JSON token by token, since parsing would round numbers and drop repeated keys.
export function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const line = (step) => `\n${"  ".repeat(Math.min((depth += step), 16))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\}|\[\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    if (token === ",") return token + line(0);
    return token === ":" ? ": " : token.trim();
  });
}

export function hexDump(base64) {
  const raw = atob(base64);
  const lines = [];
  for (let at = 0; at < raw.length; at += 16) {
    const row = raw.slice(at, at + 16);
    const hex = [...row].map((c) => c.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
    lines.push(`${at.toString(16).padStart(6, "0")}  ${hex.padEnd(47)}  ${row.replace(/[^ -~]/g, ".")}`);
  }
  return lines.join("\n");
}
