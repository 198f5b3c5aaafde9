// The run form. A setting with several values or a range makes it a search, and the fits are counted as it is typed.

import { ApiError, call } from "../api.js";
import { counted, on, paced } from "../dom.js";
import { go } from "../page.js";
import { attempt, clearProblems, showProblems } from "./problems.js";
import { number, pieces, valuesOf } from "./values.js";

const RANGE = /^(\S+?)\s*(?:to|\.\.)\s*(\S+)(\s+log)?$/i;
const TYPING_MS = 350;

const single = (text) => (text.toLowerCase() === "off" ? null : number(text));
const list = (text) => (text.toLowerCase() === "none" ? [] : pieces(text, /[,\s×x]/).map(number));

function searchOf(form) {
  const { name, seeds, samples, sample_seed, ...given } = valuesOf(form);
  const model = form.parentElement.getAttribute("model");
  const search = { model, name, seeds, samples, sample_seed, settings: {}, grid: {}, ranges: {} };
  for (const [field, typed = ""] of Object.entries(given)) {
    const { type } = form.querySelector(`[name="${field}"]`).dataset;
    const range = type === "values" && typed.match(RANGE);
    if (range) {
      search.ranges[field] = { low: number(range[1]), high: number(range[2]), log: Boolean(range[3]) };
      continue;
    }
    // A comma separates values only before a space, lest 0,5 or 1,000 be taken for two.
    const values = type === "member" ? typed : type === "lists" ? pieces(typed, ";").map(list) : pieces(typed, /;|,\s/).map(single);
    if (!values.length) throw new ApiError({ errors: [{ field, message: "Give at least one value." }] });
    if (values.length > 1) search.grid[field] = values;
    else search.settings[field] = values[0];
  }
  return search;
}

const apiOf = (form) => `api/experiments/${form.parentElement.getAttribute("experiment")}`;

const count = paced(async () => {
  const form = document.querySelector("launch-form form");
  if (!form) return;
  const [total, sampling] = ["#count", "#sampling"].map((id) => form.querySelector(id));
  try {
    const search = searchOf(form);
    sampling.hidden = sampling.disabled = !Object.keys(search.ranges).length;
    const { runs, fits, refusal } = await call("POST", `${apiOf(form)}/searches/preview`, search);
    total.textContent = `${counted(runs, "run")}, ${counted(fits, "fit")}`;
    if (refusal) showProblems(form, new ApiError({ detail: refusal }));
    else clearProblems(form);
  } catch (error) {
    total.textContent = "Not ready to launch";
    showProblems(form, error);
  }
}, () => 0);

async function launch(form) {
  const search = searchOf(form);
  const { model, name, seeds, settings, grid, ranges } = search;
  const [kind, body] = Object.keys({ ...grid, ...ranges }).length ? ["searches", search] : ["runs", { model, name, seeds, ...settings }];
  const { id } = await call("POST", `${apiOf(form)}/${kind}`, body);
  await go(`${kind}/${id}`);
}

let typing;
on("input", "launch-form form", () => {
  clearTimeout(typing);
  typing = setTimeout(count, TYPING_MS);
});
on("submit", "launch-form form", (form) => {
  clearTimeout(typing);
  attempt(form, () => launch(form));
});
document.addEventListener("rendered", count);
count();
