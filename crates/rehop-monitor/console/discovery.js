// What the pages show of queues that no file names, and of `check`'s findings.

import { h } from "./dom.js";
import { counted, number, sentence } from "./format.js";
import { badge, card, empty, withCode } from "./widgets.js";

export const isErrorQueue = (queue) => queue.discovered != null && queue.discovered.found_by !== "ladder";

export function sources({ discovered }, most) {
  const shown = discovered.sources.slice(0, most);
  const more = discovered.source_count - shown.length;
  return shown.join(", ") + (more > 0 ? ` and ${number(more)} more` : "");
}

// A look that is asked for makes its own checks, and is refused if it is unsafe.
export function notScanned({ not_scanned, policy_command }, look) {
  return empty("lock", "rehop does not read this queue by itself",
    h("p", withCode(`${sentence(not_scanned)}.`)),
    policy_command && [h("p", "This policy makes a look safe, and keeps the queue's other settings:"), h("pre.command", policy_command)],
    h("button", { onclick: look }, "Look now, if it is safe"));
}

// `matches` picks the findings; without it they are all counted, also those that the status leaves out.
export function findings(vhosts, shown, more, matches) {
  const all = vhosts
    .flatMap((vhost) => vhost.findings.filter(matches ?? Boolean).map((finding) => ({ ...finding, vhost: vhost.name })))
    .sort((a, b) => (b.severity === "error") - (a.severity === "error"));
  if (!all.length) return null;
  const found = matches ? all.length : vhosts.reduce((sum, vhost) => sum + vhost.check_errors + vhost.check_warnings, 0);
  const row = (finding) =>
    h("li.alert",
      badge(finding.severity === "error" ? "critical" : "warning", finding.severity),
      h("div", withCode(sentence(finding.message)), vhosts.length > 1 && h("span.faint", ` in ${finding.vhost}`),
        h("p.help", withCode(sentence(finding.help)))),
      h("span.faint", finding.rule));
  return card("Findings of rehop check",
    all.length > shown && h("button.quiet", { onclick: more }, `Show more (${number(all.length - shown)})`),
    h("ul", all.slice(0, shown).map(row)),
    found > all.length && h("footer.pager", h("span", withCode(
      `${counted(found - all.length, "more finding")}: \`rehop export --definitions | rehop check -\` lists all of a vhost.`))));
}
