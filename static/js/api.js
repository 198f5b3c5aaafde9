import { element } from "./dom.js";

/** `errors` ties messages to fields, and `choices` answers a question about an ambiguous file. */
export class ApiError extends Error {
  constructor({ detail, errors = [], choices = [] }) {
    super(detail);
    Object.assign(this, { errors, choices });
  }
}

const UNREACHABLE = "The server did not answer. Check that Lastlook is running, then try again.";
const TOO_LARGE = "A proxy in front of Lastlook refused a file of this size. Raise its limit, or send a smaller file.";

/** Asks after a slow request until it ends. Without `onShare`, a corner of the page shows the answers. */
async function followShare(name, request, onShare) {
  const corner = element("p", { className: "notice small working", role: "status" });
  const show = (share) => document.body.appendChild(corner).replaceChildren(`${Math.round(100 * share)}% done`, element("progress", { value: share, ariaLabel: "Share done" }));
  request.addEventListener("loadend", () => corner.remove());
  for (let pause = 700; ; pause = 300) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (request.readyState === request.DONE) return;
    const answer = await fetch(`api/progress/${name}`).then((response) => response.json()).catch(() => null);
    if (answer?.share && request.readyState !== request.DONE) (onShare ?? show)(answer.share);
  }
}

/** The finished request, with a Blob for its response. Not fetch, which cannot report an upload's progress. */
export async function send(method, address, body, onProgress, onShare) {
  const request = new XMLHttpRequest();
  request.open(method, address);
  request.responseType = onProgress ? "blob" : "json";
  if (onProgress) request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
  else request.setRequestHeader("Content-Type", "application/json");
  const name = Math.random().toString(36).slice(2);
  request.setRequestHeader("X-Progress", name);
  followShare(name, request, onShare);
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(onProgress ? body : JSON.stringify(body));
  });
  if (request.status >= 200 && request.status < 300) return request;
  const answer = onProgress ? await new Response(request.response).json().catch(() => null) : request.response;
  throw new ApiError(answer?.detail ? answer : { detail: request.status === 413 ? TOO_LARGE : UNREACHABLE });
}

export const call = async (method, address, body) => (await send(method, address, body)).response;
