// Calls to earmark, and a store of the excerpts that it has sent.

const KEPT_EXCERPTS = 60;
const AT_ONCE = 2; // a browser has six connections, and a decision must never wait for one

export async function call(name, request = {}) {
  const gone = () => {
    throw new Error("earmark has stopped. Run the same command again, and open its new address.");
  };
  const response = await fetch(`api/${name}`, { method: "POST", body: JSON.stringify(request) }).catch(gone);
  if (response.ok) return response.json();
  if (response.status === 403) gone();
  throw new Error(response.status === 400 ? await response.json() : "earmark failed; its terminal says why.");
}

const excerpts = new Map();

/** The spectrogram and sound around an event as it now stands. */
export function excerptOf(event, look) {
  const { start, end } = event.verdict ?? event;
  const key = JSON.stringify([event.number, start, end, look]);
  const excerpt = excerpts.get(key) ?? call("excerpt", { number: event.number, look }).then(unpacked);
  excerpt.catch(() => excerpts.delete(key));
  excerpts.delete(key); // so that it counts as the newest
  excerpts.set(key, excerpt);
  if (excerpts.size > KEPT_EXCERPTS) excerpts.delete(excerpts.keys().next().value);
  return excerpt;
}

function unpacked(excerpt) {
  const text = atob(excerpt.sound);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const sound = new Blob([bytes], { type: "audio/wav" });
  return { ...excerpt, sound, picture: `data:image/jpeg;base64,${excerpt.picture}` };
}

let waiting = [];
let running = 0;

/** Run these tasks a few at a time, in place of any that have not started. */
export function inBackground(tasks) {
  waiting = tasks;
  while (running < AT_ONCE && waiting.length) work();
}

async function work() {
  running++;
  while (waiting.length) await waiting.shift()().catch(() => {}); // the editor reports the failure when it gets there
  running--;
}
