// Forms that send a file: a table to upload, rows to predict for, or an outside model's predictions.

import { ApiError, send } from "../api.js";
import { counted, element, on } from "../dom.js";
import { go, refresh } from "../page.js";
import { attempt } from "./problems.js";
import { asking } from "./questions.js";
import { valuesOf } from "./values.js";

const chosen = new WeakMap();

function sendFile(form, address, working, fields = {}) {
  const file = chosen.get(form);
  const body = new FormData();
  for (const [name, value] of Object.entries({ ...fields, file })) body.set(name, value);
  const text = element("p", { className: "small" }, `Sending ${file.name}…`);
  const bar = element("progress", { value: 0, ariaLabel: "Progress" });
  form.querySelector(".outcome").replaceChildren(text, bar);
  const onSent = (share) => {
    bar.value = share;
    if (share < 1) return;
    bar.removeAttribute("value");
    text.textContent = `${working} ${file.name}…`;
  };
  return send("POST", address, body, onSent, (share) => {
    bar.value = share;
    text.textContent = `${working} ${file.name}: ${Math.round(100 * share)}% done`;
  });
}

async function upload(form) {
  if (!chosen.has(form)) throw new ApiError({ detail: "Choose a file first." });
  const most = Number(form.parentElement.getAttribute("most-bytes"));
  if (chosen.get(form).size > most) {
    throw new ApiError({ detail: `The file is over the limit of ${most / 2 ** 30} GB. Drop columns or rows, or save it as Parquet.` });
  }
  await asking(form, async (answers) => {
    const { response } = await sendFile(form, "api/datasets", "Reading", { options: JSON.stringify({ ...valuesOf(form), ...answers }) });
    await go(`datasets/${JSON.parse(await response.text()).id}`);
  });
}

function seedsQuery() {
  const box = document.querySelector("[name=all_seeds]");
  return box ? `?seeds=${box.checked ? "all" : "first"}` : "";
}

// A download is the model that was just tried.
for (const type of ["click", "auxclick", "contextmenu"]) on(type, "a[data-model]", (link) => (link.search = seedsQuery()));

async function predict(form, answers) {
  const { value: format } = form.elements._format;
  const address = `${form.parentElement.getAttribute("api")}${seedsQuery() || "?"}&format=${format}`;
  const request = await sendFile(form, address, "Predicting for", { options: JSON.stringify(answers) });
  const [rows, withheld, [warned, ...causes]] = ["X-Rows", "X-Withheld-Rows", "X-Warnings"].map((name) => JSON.parse(request.getResponseHeader(name)));
  const link = element("a", { href: URL.createObjectURL(request.response), download: `predictions.${format}` }, "Save them again");
  const reason = withheld ? `Withheld: ${counted(withheld, "row")} of a locked test set, which only its final model may predict. ` : "";
  const saved = element("p", {}, warned ? `Saved. ${warned} ` : `Saved predictions for ${counted(rows - withheld, "row")}. `, reason, link);
  const list = causes.length ? [element("ul", {}, ...causes.map((cause) => element("li", {}, cause)))] : [];
  form.querySelector(".outcome").replaceChildren(element("div", { className: `notice small ${withheld || warned ? "warn" : "good"}` }, saved, ...list));
  link.click();
}

function take(input) {
  if (!input.files.length || input.form.ariaBusy) return;
  chosen.set(input.form, input.files[0]);
  // Emptied, so that choosing the same file again, once it is mended, counts as a change.
  input.value = "";
  input.form.requestSubmit();
}

on("change", ".drop input", take);
// A file may have been chosen while the scripts were on their way.
addEventListener("DOMContentLoaded", () => document.querySelectorAll(".drop input").forEach(take));
on("submit", "upload-form form", (form) => attempt(form, () => upload(form)));
on("submit", "predict-form form", (form) => attempt(form, () => asking(form, (answers) => predict(form, answers))));
for (const type of ["dragenter", "dragleave", "drop"]) {
  on(type, ".drop", (area) => area.classList.toggle("over", type === "dragenter"));
}

on("submit", "file-form form", (form) =>
  attempt(form, async () => {
    if (!chosen.has(form)) throw new ApiError({ detail: "Choose a file first." });
    const [api, then] = ["api", "then"].map((name) => form.parentElement.getAttribute(name));
    const fields = Object.fromEntries(Object.entries(valuesOf(form)).filter(([, value]) => value !== undefined));
    const { response } = await sendFile(form, api, "Checking", fields);
    if (then) return go(then.replace("{id}", JSON.parse(await response.text()).id));
    form.querySelector(".outcome").replaceChildren();
    refresh();
  }),
);

on("change", "[data-picker] input", (input) => {
  const [file] = input.files;
  if (!file) return;
  input.value = "";
  const [select, outcome, error] = ["select", ".asked", ".error"].map((part) => input.closest("[data-picker]").querySelector(part));
  const add = async (answers) => {
    const body = new FormData();
    for (const [name, value] of Object.entries({ file, options: JSON.stringify(answers) })) body.set(name, value);
    outcome.replaceChildren();
    const { id, name, rows } = JSON.parse(await (await send("POST", "api/datasets", body, () => {})).response.text());
    select.add(new Option(`${name} (${counted(rows, "row")})`, id, false, true));
    select.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const explain = ({ message }) => (error.textContent = `${message} To say how it is read, upload it on the first page.`);
  // Busy, so that the form cannot be sent without the file.
  const upload = () => attempt(input.form, () => asking(input.form, add, upload, outcome).catch(explain));
  upload();
});
