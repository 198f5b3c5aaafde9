/** An element. Children that are strings stay text, whatever they hold. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Listens for the whole life of the document, so that parts which arrive later need no setting up. */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  });
}

export const thousands = (count) => count.toLocaleString("en-GB");
export const counted = (count, noun) => `${thousands(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Runs `work` at once, and for calls made meanwhile once more, after a rest that depends on how long it took. */
export function paced(work, rest) {
  let busy = false;
  let again = false;
  return async () => {
    again = true;
    if (busy) return;
    busy = true;
    try {
      while (again) {
        again = false;
        const started = performance.now();
        await work();
        await new Promise((resolve) => setTimeout(resolve, rest(performance.now() - started)));
      }
    } finally {
      busy = false;
    }
  };
}
