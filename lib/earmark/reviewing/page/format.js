// Elements and numbers for display. Tags and file names only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

export const count = (number) => number.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const hertz = (value) => (value >= 1000 ? `${+(value / 1000).toFixed(1)} kHz` : `${Math.round(value)} Hz`);
export const length = (seconds) => (seconds < 1 ? `${Math.round(1000 * seconds)} ms` : `${seconds.toFixed(1)} s`);

/** A place in a recording: 12.5 s, or 1:02:03.5. */
export function offset(seconds, decimals = 1) {
  const rounded = +seconds.toFixed(decimals);
  if (rounded < 60) return `${rounded.toFixed(decimals)} s`;
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

/** About `most` round values between two others, and the decimals that they need. */
export function ticks(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => (high - low) / size <= most);
  const values = [];
  for (let index = Math.ceil(low / step); index * step <= high; index++) values.push(index * step);
  return { values, decimals: Math.max(0, -Math.floor(Math.log10(step) + 1e-9)) };
}

export function stateOf({ verdict, tag }) {
  if (!verdict) return "undecided";
  return !verdict.accepted ? "rejected" : verdict.tag === tag ? "accepted" : "retagged";
}

/** Lay an element over the part of an excerpt that an event fills. */
export function cover(box, { start, end }, excerpt) {
  const seconds = excerpt.end - excerpt.start;
  const from = Math.max(start, excerpt.start);
  box.style.left = `${(100 * (from - excerpt.start)) / seconds}%`;
  box.style.width = `${(100 * (Math.min(end, excerpt.end) - from)) / seconds}%`;
  return box;
}
