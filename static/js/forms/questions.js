// A file that can be read in more than one way. Each answer is kept, and the file is sent again with them all.

import { element, on } from "../dom.js";

const answers = new WeakMap();

/** Calls `send` with the answers so far, and puts any further question in the form. */
export async function asking(form, send, again = () => form.requestSubmit(), place = form.querySelector(".outcome")) {
  try {
    return await send(answers.get(form) ?? {});
  } catch (error) {
    if (!error.choices?.length) throw error;
    const buttons = error.choices.map(([value, label]) => {
      const onclick = () => {
        answers.set(form, { ...answers.get(form), [error.errors[0].field]: value });
        again();
      };
      return element("button", { type: "button", onclick }, label);
    });
    place.replaceChildren(element("div", { className: "notice stack question" }, element("p", {}, error.message), element("p", { className: "row" }, ...buttons)));
    buttons[0].focus();
  }
}

// They were about that file, read with those options.
on("input", "form", (form) => answers.delete(form));
