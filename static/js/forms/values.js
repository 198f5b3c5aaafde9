// What a form's controls hold, as JSON values. The server alone judges them: what cannot be parsed is sent as typed.

export const number = (text) => (text.trim() && Number.isFinite(Number(text)) ? Number(text) : text.trim());
export const pieces = (text, separator) => text.split(separator).map((piece) => piece.trim()).filter(Boolean);

const PARSERS = {
  json: JSON.parse,
  member: JSON.parse,
  number,
  integer: number,
  // In -200,0 the comma is a decimal mark.
  words: (text) => pieces(text, /;|,(?!\d{1,2}(?!\d))|(?<=\d)\s+(?=-?\d)/),
  "count-or-list": (text) => (/[,;\s]/.test(text) ? pieces(text, /[,;\s]/).map(number) : number(text)),
};

/** Undefined for an empty control, which leaves the choice to the server. */
export function valueOf(control) {
  const { type } = control.dataset;
  if (type === "boolean") return control.checked;
  if (type === "verbatim") return control.value;
  const text = control.value.trim();
  return text === "" ? undefined : (PARSERS[type] ?? String)(text);
}

export function isChanged(control) {
  if (control.options) return control.selectedIndex !== Math.max(0, [...control.options].findIndex((option) => option.defaultSelected));
  return ["checkbox", "radio"].includes(control.type) ? control.checked !== control.defaultChecked : control.value !== control.defaultValue;
}

/** A dot in a name nests the value. Names that start with an underscore only steer the form. */
export function valuesOf(form) {
  const values = {};
  for (const control of form.querySelectorAll("[name]:enabled:not([name^='_'], [type=radio]:not(:checked))")) {
    const path = control.name.split(".");
    const name = path.pop();
    const holder = path.reduce((outer, key) => (outer[key] ??= {}), values);
    if (control.dataset.type !== "member") holder[name] = valueOf(control);
    else holder[name] = [...(holder[name] ?? []), ...(control.checked ? [valueOf(control)] : [])];
  }
  return values;
}
