// The runs ticked for comparison. They are kept apart from the table, whose rows come and go with filters and pages.

import { element, on } from "./dom.js";

const selected = () => new Set([...document.querySelectorAll("#selection input")].map(({ value }) => value));

on("change", "[data-select]", (box) => {
  const ids = selected();
  if (box.checked) ids.add(box.value);
  else ids.delete(box.value);
  const inputs = [...ids].map((value) => element("input", { type: "hidden", name: "runs", value }));
  document.getElementById("selection").replaceChildren(ids.size ? `${ids.size} selected` : "", ...inputs);
});

document.addEventListener("rendered", () => {
  const ids = selected();
  for (const box of document.querySelectorAll("[data-select]")) box.checked = ids.has(box.value);
});
