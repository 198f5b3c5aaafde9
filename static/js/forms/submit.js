// Any form with data-api="METHOD address" is sent there as JSON, on top of its data-body.

import { call } from "../api.js";
import { on } from "../dom.js";
import { go, refresh, settled } from "../page.js";
import { attempt } from "./problems.js";
import { valuesOf } from "./values.js";

async function submit(form) {
  await settled();
  const { api, body = "{}", then, chart, done, refreshOn, overtaken } = form.dataset;
  let answer;
  try {
    answer = await call(...api.split(" "), { ...JSON.parse(body), ...valuesOf(form) });
  } catch (error) {
    const fields = error.errors.map(({ field }) => field);
    if (overtaken && fields.includes("opened")) return go(overtaken);
    if (fields.includes(refreshOn)) refresh();
    throw error;
  }
  if (then) return go(then.replace("{id}", answer?.id));
  if (chart) return document.querySelectorAll(chart).forEach((each) => each.setAttribute("values", JSON.stringify(answer)));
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
