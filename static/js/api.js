/** `errors` ties messages to fields, and `choices` answers a question about an ambiguous file. */
export class ApiError extends Error {
  constructor({ detail, errors = [], choices = [] }) {
    super(detail);
    Object.assign(this, { errors, choices });
  }
}

const UNREACHABLE = "The server did not answer. Check that Lastlook is running, then try again.";
const TOO_LARGE = "A proxy in front of Lastlook refused a file of this size. Raise its limit, or send a smaller file.";

/** The finished request, with a Blob for its response. Not fetch, which cannot report an upload's progress. */
export async function send(method, address, body, onProgress) {
  const request = new XMLHttpRequest();
  request.open(method, address);
  request.responseType = onProgress ? "blob" : "json";
  if (onProgress) request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
  else request.setRequestHeader("Content-Type", "application/json");
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(onProgress ? body : JSON.stringify(body));
  });
  if (request.status >= 200 && request.status < 300) return request;
  const answer = onProgress ? await new Response(request.response).json().catch(() => null) : request.response;
  throw new ApiError(answer?.detail ? answer : { detail: request.status === 413 ? TOO_LARGE : UNREACHABLE });
}

export const call = async (method, address, body) => (await send(method, address, body)).response;
