// Puts the server's objections beside the fields that they are about.

import { ApiError } from "../api.js";
import { budgetRaiser } from "./budget.js";

export function clearProblems(form) {
  for (const message of form.querySelectorAll(".error")) message.textContent = "";
  for (const control of form.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
}

export function controlFor(form, field) {
  const controls = [...form.querySelectorAll(".field [name]:enabled")];
  const parts = field.split(".");
  return (
    controls.find(({ name }) => name === field) ??
    controls.find(({ name }) => parts.includes(name.split(".").at(-1))) ??
    controls.find(({ name }) => name.startsWith(`${field}.`))
  );
}

/** Returns the first control at fault, if any. */
export function showProblems(form, error) {
  if (!(error instanceof ApiError)) throw error;
  const [box, needed] = [form.querySelector(".error.general"), error.errors[0]?.needed ?? {}];
  // The same refusal again must not take away a reason that is being typed.
  if (box?.querySelector(".raiser") && box.firstChild.data === error.errors[0]?.message) return null;
  clearProblems(form);
  const general = error.errors.length ? [] : [error.message];
  for (const { field, message } of error.errors) {
    const control = controlFor(form, field);
    if (!control) {
      general.push(message);
      continue;
    }
    control.setAttribute("aria-invalid", "true");
    control.closest(".field").querySelector(".error").textContent = message;
    control.closest("details")?.setAttribute("open", "");
  }
  box?.replaceChildren(general.join(" "), Object.keys(needed).length ? budgetRaiser(needed) : "");
  return form.querySelector("[aria-invalid]");
}

/** Does a form's work, once at a time however often it is clicked. What was typed always stays. */
export async function attempt(form, work) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  clearProblems(form);
  try {
    await work();
  } catch (error) {
    form.querySelector(".outcome")?.replaceChildren();
    showProblems(form, error)?.focus();
  } finally {
    form.ariaBusy = null;
  }
}
