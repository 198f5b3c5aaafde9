// What is entered in a form with data-draft outlasts Back, a reload and a new rendering.

import { on } from "../dom.js";
import { visit } from "../page.js";

const CONTROLS = "form[data-draft] [name]:not([type=file], [type=hidden], [data-consent], [data-no-draft])";

export const stored = () => JSON.parse(sessionStorage.getItem(visit())) ?? {};
export const store = (entries) => sessionStorage.setItem(visit(), JSON.stringify({ ...stored(), ...entries }));

/** A part whose id has changed is about something else, and starts afresh, unless it has data-same-draft. */
function keyOf(control) {
  const key = [control.name, control.type === "checkbox" ? control.value : ""];
  for (let part = control; part !== control.form.parentElement; part = part.parentElement) {
    if (!part.hasAttribute("data-same-draft")) key.push(part.getAttribute("id"));
  }
  return key.join();
}

on("input", CONTROLS, (control) => {
  store({ [keyOf(control)]: control.type === "checkbox" ? control.checked : control.value });
});

/** What has been saved is no draft, and must not come back over someone's later change. */
export function forgetDraft(form) {
  store(Object.fromEntries([...form.querySelectorAll(CONTROLS)].map((control) => [keyOf(control), undefined])));
}

function restore() {
  const draft = stored();
  for (const control of document.querySelectorAll(CONTROLS)) {
    const [entered, before] = [draft[keyOf(control)], [control.value, control.checked].join()];
    if (control.type === "checkbox") control.checked = entered ?? control.defaultChecked;
    else if (control.type === "radio") control.checked ||= entered === control.value;
    else if (entered !== undefined && (!control.options || [...control.options].some(({ value }) => value === entered))) control.value = entered;
    if (entered === undefined || before === [control.value, control.checked].join()) continue;
    control.closest("details")?.setAttribute("open", "");
    control.dispatchEvent(new Event("input", { bubbles: true }));
  }
}

for (const type of ["rendered", "DOMContentLoaded"]) document.addEventListener(type, restore);
