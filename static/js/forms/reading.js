// Corrections to how a dataset was read. They make a new dataset, which replaces this one if nothing uses it.

import { call } from "../api.js";
import { on } from "../dom.js";
import { go } from "../page.js";
import { attempt } from "./problems.js";
import { valuesOf } from "./values.js";

function corrections(form, before) {
  const options = valuesOf(form);
  const changed = (name) => (options[name] ?? null) !== before[name];
  // What was detected for one sheet or layout says nothing about another.
  if (changed("sheet") && !changed("header")) delete options.header;
  if (["sheet", "header", "separator"].some(changed)) return options;
  const kinds = [...form.querySelectorAll("[data-column]")]
    .filter((select) => !select.selectedOptions[0].defaultSelected)
    .map((select) => [JSON.parse(select.dataset.column), select.value]);
  return { ...options, kinds: { ...before.kinds, ...Object.fromEntries(kinds) } };
}

on("input", "reading-form form", (form) => (form.querySelector(".outcome").textContent = "Not applied yet."));

on("submit", "reading-form form", (form) =>
  attempt(form, async () => {
    const holder = form.parentElement;
    const api = `api/datasets/${holder.getAttribute("dataset")}`;
    const { id } = await call("POST", `${api}/reread`, corrections(form, JSON.parse(holder.getAttribute("options"))));
    // Refused if an experiment has come to use it meanwhile, and then it rightly stays.
    if (holder.hasAttribute("unused")) await call("DELETE", api).catch(() => {});
    await go(`datasets/${id}`);
  }),
);
