// Corrections to how a dataset was read. They make a new dataset, and the experiment's form goes along to it.

import { call } from "../api.js";
import { element, on } from "../dom.js";
import { go } from "../page.js";
import { attempt } from "./problems.js";
import { asking } from "./questions.js";
import { isChanged, valuesOf } from "./values.js";

const RENAMED = "The correction changed the columns. Check the target, the split and the columns left out before you create the experiment.";

function corrections(form) {
  const before = JSON.parse(form.parentElement.getAttribute("options"));
  const options = valuesOf(form);
  if (form.elements.sheet && isChanged(form.elements.sheet)) {
    // What was found in one sheet says nothing about another.
    return Object.fromEntries(Object.entries(options).filter(([name]) => isChanged(form.elements[name])));
  }
  const [kinds, missing_in] = [before.kinds, before.missing_in].map((given) => new Map(Object.entries(given ?? {})));
  for (const row of form.querySelectorAll("[data-column]")) {
    const [name, kind, markers] = [JSON.parse(row.dataset.column), row.querySelector("select"), [...row.querySelectorAll("input")]];
    if (isChanged(kind)) kinds.set(name, kind.value);
    if (markers.some(isChanged)) missing_in.set(name, markers.filter(({ checked }) => checked).map(({ value }) => value));
  }
  return { ...options, kinds: Object.fromEntries(kinds), missing_in: Object.fromEntries(missing_in) };
}

const isPending = (form) => [...form.querySelectorAll("select, input:not([data-search])")].some(isChanged);

function correct(form, then = () => {}) {
  const send = async (answers) => {
    const api = `api/datasets/${form.parentElement.getAttribute("dataset")}/reread`;
    const { id, columns } = await call("POST", api, { ...corrections(form), ...answers });
    const { options, selectedIndex } = document.getElementById("f-target");
    const [before, names] = [[...options].map(({ value }) => JSON.parse(value)), columns.map(({ name }) => name)];
    const byName = names.indexOf(before[selectedIndex]);
    const target = byName < 0 && names.length === before.length ? selectedIndex : byName;
    await go(`datasets/${id}${target < 0 ? "" : `?target=${target}`}`, { sameVisit: true });
    if (before.every((name) => names.includes(name))) return then();
    document.getElementById("renamed").append(element("p", { className: "notice warn small" }, RENAMED));
  };
  return attempt(form, () => asking(form, send, () => correct(form, then)));
}

on("input", "reading-form form", (form, { target }) => {
  if (target.name === "sheet") return correct(form);
  form.querySelector(".outcome").textContent = isPending(form) ? "Not applied yet. Creating the experiment applies it too." : "";
});

on("submit", "reading-form form", (form) => {
  if (isPending(form)) return correct(form);
  form.querySelector(".outcome").textContent = "Nothing has been changed.";
});

on("submit", "#new-experiment", (_, event) => {
  const form = document.getElementById("reading");
  if (!isPending(form)) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  correct(form, () => document.getElementById("new-experiment").requestSubmit());
});
