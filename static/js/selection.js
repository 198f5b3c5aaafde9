// The runs ticked for a comparison or a blend. They are kept apart from the table, whose rows come and go with filters and pages.

import { element, on } from "./dom.js";
import { store, stored } from "./forms/drafts.js";

const selected = () => new Set(stored().selection);

on("change", "[data-select]", (box) => {
  const ids = selected();
  if (box.checked) ids.add(box.value);
  else ids.delete(box.value);
  store({ selection: [...ids] });
  showSelection();
});

function showSelection() {
  const ids = selected();
  const inputs = [...ids].map((value) => element("input", { type: "hidden", name: "runs", value }));
  document.getElementById("selection")?.replaceChildren(ids.size ? `${ids.size} selected` : "", ...inputs);
  for (const box of document.querySelectorAll("[data-select]")) box.checked = ids.has(box.value);
  document.querySelector("#blend form")?.setAttribute("data-body", JSON.stringify({ run_ids: [...ids].map(Number) }));
}

document.addEventListener("rendered", showSelection);
showSelection();
