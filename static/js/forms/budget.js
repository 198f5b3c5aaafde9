// Raises a budget right where a launch was refused, so that nothing has to be entered again.

import { call } from "../api.js";
import { counted, element } from "../dom.js";
import { refresh } from "../page.js";

/** `needed` holds the fits that would do, by family. */
export function budgetRaiser(needed) {
  const budgets = Object.entries(needed);
  const reason = element("input", { maxLength: 200, autocomplete: "off" });
  const button = element("button", { type: "button" }, budgets.length > 1 ? "Raise these budgets" : `Raise to ${counted(budgets[0][1], "fit")}`);
  const outcome = element("span");
  const raiser = element("span", { className: "raiser" }, element("label", {}, "Reason for raising it", reason), button, outcome);

  button.onclick = async () => {
    button.disabled = true;
    try {
      const { api } = document.getElementById("context").dataset;
      for (const [model, fits] of budgets) await call("POST", `${api}/budgets`, { model, fits, reason: reason.value });
      reason.form.querySelector("button:not([type])").focus();
      raiser.parentElement?.replaceChildren();
      refresh();
    } catch (error) {
      outcome.textContent = reason.value.trim() ? error.message : "Give a reason. The report will show it.";
      button.disabled = false;
      reason.focus();
    }
  };
  // The reason is no part of the form around it.
  reason.oninput = (event) => event.stopPropagation();
  reason.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    button.click();
  };
  return raiser;
}
