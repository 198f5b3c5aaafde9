// Any form with data-api="METHOD address" is sent there as JSON, on top of its data-body.

import { call } from "../api.js";
import { on } from "../dom.js";
import { go, refresh, settled } from "../page.js";
import { forgetDraft } from "./drafts.js";
import { attempt } from "./problems.js";
import { isChanged, valuesOf } from "./values.js";

/** With data-changes-only, what was left alone is not sent, so that it cannot undo a change from another window. */
function entered(form) {
  const values = Object.entries(valuesOf(form));
  return Object.fromEntries(values.filter(([name]) => !("changesOnly" in form.dataset) || isChanged(form.elements[name])));
}

// A control that has been typed in stops following the page, until its form is reset.
document.addEventListener("rendered", () => {
  for (const form of document.querySelectorAll("[data-changes-only]")) if (!Object.keys(entered(form)).length) form.reset();
});

async function submit(form) {
  await settled();
  const { api, body = "{}", then, chart, done, refreshOn, overtaken } = form.dataset;
  let answer;
  try {
    answer = await call(...api.split(" "), { ...JSON.parse(body), ...entered(form) });
  } catch (error) {
    const fields = error.errors.map(({ field }) => field);
    if (overtaken && fields.includes("opened")) return go(overtaken);
    if (fields.includes(refreshOn)) refresh();
    throw error;
  }
  if (then) return go(then.replace("{id}", answer?.id));
  if (chart) return document.querySelectorAll(chart).forEach((each) => each.setAttribute("values", JSON.stringify(answer)));
  forgetDraft(form);
  if (done) form.querySelector(".outcome").textContent = done;
  refresh();
}

// Only a form with an action of its own is left to the browser.
on("submit", "form:not([action])", (form, event) => {
  event.preventDefault();
  const { api, confirm: question } = form.dataset;
  if (api && (!question || confirm(question))) attempt(form, () => submit(form));
});
on("input", "form[data-done]", (form) => form.querySelector(".outcome").replaceChildren());
// The second half of a double click would press whatever has taken the button's place, such as Resume for Stop.
on("click", "form.action button", (_, event) => event.detail > 1 && event.preventDefault());
