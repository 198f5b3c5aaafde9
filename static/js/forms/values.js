// What a form's controls hold, as JSON values. The server alone judges them: what cannot be parsed is sent as typed.

const THOUSANDS = /^-?[1-9]\d{0,2}([, ]\d{3})+(\.\d+)?$/;

/** As people write them: 0.01, 0,01, 1%, 10,000. */
export function number(typed) {
  const [, text, percent] = typed.trim().replace("−", "-").match(/^(.*?)\s*(%?)$/s);
  const value = Number(THOUSANDS.test(text) ? text.replace(/[, ]/g, "") : text.replace(",", "."));
  if (!text || !Number.isFinite(value)) return typed.trim();
  return percent ? Number((value / 100).toPrecision(12)) : value;
}

export const meansOff = (text) => /^(off|none|no|never|null)$/i.test(text);

/** `data-off` holds what a control's "off" stands for. */
export const numberOrOff = (text, { dataset }) => (meansOff(text) && dataset.off ? JSON.parse(dataset.off) : number(text));

export const pieces = (text, separator) => text.split(separator).map((piece) => piece.trim()).filter(Boolean);

const PARSERS = {
  json: (text) => JSON.parse(text),
  member: (text) => JSON.parse(text),
  number: numberOrOff,
  integer: numberOrOff,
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
  return text === "" ? undefined : (PARSERS[type] ?? String)(text, control);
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
