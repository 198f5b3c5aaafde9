// Controls that change what a page shows.

import { on } from "../dom.js";
import { currentView, show } from "../page.js";
import { isChanged, valueOf, valuesOf } from "./values.js";

// data-param keeps a control's value in the address, from which the server renders the page.
// data-clears names the controls whose values were meant for its last one.
function showValue(control) {
  const address = currentView();
  const { param, type, clears } = control.dataset;
  for (const name of clears?.split(" ") ?? []) {
    address.searchParams.delete(name);
    if (control.form.elements[name]) control.form.elements[name].value = "";
  }
  const value = param === "position" ? control.selectedIndex : type === "member" ? valuesOf(control.form)[control.name] : valueOf(control);
  address.searchParams.delete(control.name);
  for (const each of [value ?? []].flat()) address.searchParams.append(control.name, each);
  address.searchParams.delete("offset");
  show(address);
}

on("input", "[data-param]", showValue);
// One may have been changed while the scripts were on their way.
addEventListener("DOMContentLoaded", () => [...document.querySelectorAll("[data-param]")].filter(isChanged).forEach(showValue));

on("input", "[data-search]", (box) => {
  const wanted = box.value.trim().toLowerCase();
  for (const row of document.querySelectorAll(box.dataset.search)) row.hidden = !row.dataset.name.toLowerCase().includes(wanted);
});

// A link takes along the value on the screen, which the server may not have seen yet.
on("click", "a[data-carries]", (link) => {
  const [address, control] = [new URL(link.href), document.getElementById(link.dataset.carries)];
  address.searchParams.set(control.name, control.value);
  link.href = address;
});

// data-in-place may name the one parameter that the link changes. The others are then kept as they are now.
on("click", "a[data-in-place]", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const [name, address] = [link.dataset.inPlace, currentView()];
  if (!name) return show(link.href);
  address.searchParams.delete(name);
  for (const value of new URL(link.href).searchParams.getAll(name)) address.searchParams.append(name, value);
  show(address);
});

// Consent was given to one warning, and does not outlast a change to what was warned about.
on("input", "form:has([data-consent])", (form, { target }) => {
  const consent = form.querySelector("[data-consent]");
  if (target !== consent) consent.checked = false;
});

/** A fieldset with data-when="name=a|b" is there only while that control holds one of those values. */
function applyConditions() {
  for (const part of document.querySelectorAll("[data-when]")) {
    const [name, values] = part.dataset.when.split("=");
    const control = part.form.querySelector(`select[name="${name}"], [name="${name}"]:checked`);
    part.hidden = part.disabled = !values.split("|").includes(valueOf(control));
  }
}

for (const type of ["input", "rendered"]) document.addEventListener(type, applyConditions);
applyConditions();
