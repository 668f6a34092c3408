import { confirmEdit } from "../actions.js";
import { get, link } from "../api.js";
import { h } from "../dom.js";
import { sentence } from "../format.js";
import { scanner } from "../scanner.js";
import { card, empty, heading, trailTo } from "../widgets.js";

export function edit({ vhost, queue = "", id = "" }) {
  const lot = { vhost, queue };
  const [slot, back] = [h("div"), link("message", { ...lot, id })];
  const orRefusal = (error) => ([403, 404, 422].includes(error.status) ? { refusal: error.message } : Promise.reject(error));
  const { scan, update, notice } = scanner(lot, slot, (age) => get("api/edits", { ...lot, id, ...age }).catch(orRefusal), ({ body, version, refusal }) =>
    refusal ? empty("lock", "This message cannot be edited", h("p", sentence(refusal))) : editor(lot, id, version, body, back));
  scan();
  return { content: [heading([...trailTo(lot), [id, back]], "Edit and replay"), notice, card("Body", null, slot)], update };
}

function editor(lot, id, version, before, back) {
  const area = h("textarea", { spellcheck: "false", autocomplete: "off", "aria-label": "The body" });
  area.value = before;
  // A text area turns every line break into \n.
  const [untouched, hasCrLf] = [area.value, before.includes("\r\n") && !/(?<!\r)\n/.test(before)];
  const review = h("button.primary", { disabled: true }, "Review the change");
  area.oninput = () => (review.disabled = area.value === untouched);
  const onsubmit = (event) => {
    event.preventDefault();
    confirmEdit(lot, { id, version, before, body: hasCrLf ? area.value.replaceAll("\n", "\r\n") : area.value });
  };
  return h("form.editor", { onsubmit }, area,
    h("footer",
      h("p.faint", before.includes("[masked ") && "Each numbered marker stands for a hidden value, which is put back where the marker stays. ",
        "The original is archived on the server before it leaves the lot."),
      h("a.button", { href: back }, "Cancel"), review));
}
