// Brings a part of the page up to date in place, so that focus, scrolling and typed text survive.
// Elements are matched by id, or else by order. What is inside `data-keep` belongs to a script.

const OWN_ATTRIBUTES = new Set(["open", "aria-invalid", "aria-busy"]);

export function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const { name, value } of fresh.attributes) {
    if (!OWN_ATTRIBUTES.has(name) && shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  if (fresh.hasAttribute("data-keep")) return;
  for (const name of shown.getAttributeNames()) {
    if (!OWN_ATTRIBUTES.has(name) && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  morphChildren(shown, fresh);
}

// A form's `id` property can be shadowed by one of its fields.
const keyOf = (node) => [node.nodeName, node.getAttribute?.("id"), node.hasAttribute?.("data-keep")].join();

function morphChildren(shown, fresh) {
  const spare = Map.groupBy(shown.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(keyOf(node))?.shift(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  // Elements are put in order first and text around them, because moving an element would cost it its state.
  let next = shown.firstElementChild;
  for (const [old, node] of pairs.filter(([, node]) => node.nodeType === Node.ELEMENT_NODE)) {
    if (old && old === next) next = next.nextElementSibling;
    else shown.insertBefore(old ?? node, next);
  }
  next = shown.firstChild;
  for (const [old, node] of pairs) {
    const wanted = old ?? node;
    if (wanted.nodeType === Node.ELEMENT_NODE || wanted === next) next = wanted.nextSibling;
    else shown.insertBefore(wanted, next);
    if (old) morph(old, node);
  }
}
