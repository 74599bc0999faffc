// The review: which events are listed, which one is current, and what keys and buttons do.

import { askTag } from "./ask.js";
import { Card } from "./card.js";
import { Editor } from "./editor.js";
import { byId, count, element } from "./format.js";
import { drawPrecision } from "./precision.js";
import { call, excerptOf, inBackground } from "./server.js";

const PAGE = 12;
const SETTINGS = ["tag", "show", "order", "top", "slower", "wanted"];
const USUAL_WINDOW = { zoom: 1, shift: 0 };

let overview;
let listing = []; // events' numbers; decided ones stay in it until the list is chosen anew
let place = 0; // of the current event in the listing
let cards = new Map(); // by number
let framing = USUAL_WINDOW;
const events = new Map(); // by number
const history = []; // for each change, the verdicts that it replaced

const current = () => events.get(listing[place]);
const pageStart = () => place - (place % PAGE);
const look = (window = USUAL_WINDOW) => ({ ...window, top: +byId("top").value || null, slower: +byId("slower").value });
const remember = (described) => described.forEach((event) => events.set(event.number, event));

// Actions run one after another, so that a quick typist's keys each reach the right event.
let queue = Promise.resolve();
let failures = 0;

function act(action) {
  const failuresBefore = failures;
  queue = queue.then(async () => {
    if (failures > failuresBefore) return; // this key was meant for the event after the one that failed
    try {
      await action();
    } catch (error) {
      failures++;
      Object.assign(byId("problem"), { hidden: false, textContent: error.message });
      editor.update(current());
    }
  });
}

const editor = new Editor({
  onDragged: (span) => act(() => save({ [current().number]: verdictOn(current(), true, span) })),
  onDrawn: (span) => act(() => add(span)),
});

async function list() {
  const request = { tag: byId("tag").value || null, show: byId("show").value, order: byId("order").value };
  listing = await call("listing", request);
  events.clear();
  await goTo(0, { redraw: true, play: false });
}

async function goTo(wanted, { redraw = false, play = byId("autoplay").checked } = {}) {
  const target = Math.max(0, Math.min(wanted, listing.length - 1));
  const first = target - (target % PAGE);
  const unknown = listing.slice(first, first + 2 * PAGE).filter((number) => !events.has(number));
  if (unknown.length) remember(await call("events", { numbers: unknown }));
  const turned = first !== pageStart();
  [place, framing] = [target, USUAL_WINDOW];
  editor.show(current(), look(), play);
  if (redraw || turned) drawPage();
  describe();
  showEstimate();
}

function drawPage() {
  const first = pageStart();
  const open = (index) => goTo(index, { play: true }).then(() => byId("editor").scrollIntoView({ block: "nearest" }));
  const cardAt = (index) => new Card(() => act(() => open(index)));
  cards = new Map(listing.slice(first, first + PAGE).map((number, index) => [number, cardAt(first + index)]));
  byId("grid").replaceChildren(...[...cards.values()].map((card) => card.element));
  const ahead = listing.slice(first, first + 2 * PAGE).map((number) => events.get(number));
  inBackground(ahead.map((event) => () => drawCard(event)));
}

async function drawCard(event) {
  const excerpt = await excerptOf(event, look());
  cards.get(event.number)?.draw(events.get(event.number) ?? event, excerpt);
}

function describe() {
  const event = current();
  cards.forEach((card, number) => card.describe(events.get(number), number === event.number));
  const last = Math.min(pageStart() + PAGE, listing.length);
  byId("place").textContent = event ? `${count(pageStart() + 1)}–${count(last)} of ${count(listing.length)}` : "";
  byId("empty").hidden = Boolean(event);
  byId("previous-page").disabled = pageStart() === 0;
  byId("next-page").disabled = last === listing.length;
  byId("undo").disabled = !history.length;
  byId("also").hidden = event?.start !== null;
  byId("suggested").hidden = !event?.suggestion;
  byId("suggested").firstChild.textContent = `It is ${event?.suggestion}`;
}

function describeProgress() {
  const chosen = byId("tag").value;
  const sum = (rows, column) => rows.reduce((total, row) => total + row[column], 0);
  const all = ["", sum(overview.progress, 1), sum(overview.progress, 2)];
  const rows = [all, ...overview.progress];
  const option = ([tag, done, total]) => element("option", { value: tag }, `${tag || "All tags"} (${count(total - done)} left)`);
  byId("tag").replaceChildren(...rows.map(option));
  const [tag, done, total] = rows.find(([name]) => name === chosen) ?? all;
  byId("tag").value = tag;
  Object.assign(byId("progress").firstChild, { value: done, max: total || 1 });
  byId("progress").lastChild.textContent = `${count(done)} of ${count(total)} decided`;
}

/** A function that runs `work` once things have been quiet for a moment, since it goes over all events. */
function whenQuiet(work) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(() => work().catch(() => {}), 300);
  };
}

const showEstimate = whenQuiet(async () => {
  const tag = byId("tag").value || current()?.tag || overview.progress[0]?.[0];
  const wanted = +byId("wanted").value;
  if (overview.scored) drawPrecision(await call("precision", { tag, wanted }), tag, wanted);
});

const showProgress = whenQuiet(async () => {
  overview = await call("overview");
  describeProgress();
});

function verdictOn(event, accepted, changes = {}) {
  const { start, end, tag } = (accepted && event.verdict) || event;
  return { accepted, start, end, tag, ...changes };
}

async function saving(name, request) {
  const answer = await call(name, request).catch((error) => {
    throw new Error(`Not saved: ${error.message}`);
  });
  byId("problem").hidden = true;
  byId("saved").textContent = `Saved in ${overview.file}`;
  showProgress();
  showEstimate();
  return answer;
}

async function save(verdicts, { undoable = true } = {}) {
  const before = Object.fromEntries(Object.keys(verdicts).map((number) => [number, events.get(+number)?.verdict]));
  const changed = await saving("decide", { verdicts });
  remember(changed);
  if (undoable) history.push({ verdicts: before, number: current().number });
  changed.filter((event) => cards.has(event.number)).forEach((event) => drawCard(event).catch(() => {}));
  editor.update(current());
  describe();
}

async function decide(accepted, changes) {
  const event = current();
  if (!event) return;
  // An added event may have been a slip of the mouse, which says nothing about the sound.
  await save({ [event.number]: event.added && !accepted ? null : verdictOn(event, accepted, changes) });
  if (place + 1 < listing.length) await goTo(place + 1);
  else byId("saved").textContent = `That was the last of this list. ${byId("saved").textContent}`;
}

async function decideRest(accepted) {
  const rest = [...cards.keys()].map((number) => events.get(number)).filter((event) => !event.verdict && !event.added);
  if (rest.length) await save(Object.fromEntries(rest.map((event) => [event.number, verdictOn(event, accepted)])));
  if (pageStart() + PAGE < listing.length) await goTo(pageStart() + PAGE);
}

async function retag(answer) {
  const tag = await answer;
  if (tag) await decide(true, { tag });
}

async function add(span) {
  const event = current();
  const isClip = span.start === null;
  const question = isClip ? "What else is in this clip?" : "What is this missed event?";
  const tag = await askTag(question, overview.tags, isClip ? event.suggestion : (event.verdict ?? event).tag);
  if (tag) {
    const added = await saving("add", { number: event.number, verdict: { accepted: true, ...span, tag } });
    history.push({ verdicts: { [added.number]: events.get(added.number)?.verdict ?? null }, number: event.number });
    remember([added]);
    byId("saved").textContent = `Added ${tag}. ${byId("saved").textContent}`;
  }
  editor.update(current());
  describe();
}

async function undo() {
  if (!history.length) return;
  const { verdicts, number } = history.at(-1);
  await save(verdicts, { undoable: false });
  history.pop();
  if (!listing.includes(number)) listing.splice(place, 0, number);
  await goTo(listing.indexOf(number), { redraw: !cards.has(number) });
}

function reframe(factor, step) {
  const { excerpt } = editor;
  if (!current() || (excerpt && ((step < 0 && excerpt.start === 0) || (step > 0 && !excerpt.more)))) return;
  const zoom = Math.min(Math.max(framing.zoom * factor, 1 / 64), 64);
  framing = { zoom, shift: (framing.shift * framing.zoom) / zoom + step };
  editor.show(current(), look(framing), false);
}

const columns = () => getComputedStyle(byId("grid")).gridTemplateColumns.split(" ").length;
const move = (step) => (listing[place + step] === undefined ? null : goTo(place + step));
const turn = (step) => move(pageStart() + step * PAGE - place);

// Each action, with its button's id and its keys.
const ACTIONS = [
  [() => decide(true), "accept", "a"],
  [() => decide(false), "reject", "r"],
  [() => decideRest(true), "accept-rest", "Shift+a"],
  [() => decideRest(false), "reject-rest", "Shift+r"],
  [() => current()?.suggestion && decide(true, { tag: current().suggestion }), "suggested", "m"],
  [() => current()?.start === null && add({ start: null, end: null }), "also", "n"],
  [() => current()?.verdict && save({ [current().number]: null }), null, "Backspace", "Delete"],
  [undo, "undo", "u", "Control+z"],
  [() => editor.playOrPause(), "play", " "],
  [() => move(1), null, "ArrowRight"],
  [() => move(-1), null, "ArrowLeft"],
  [() => move(columns()), null, "ArrowDown"],
  [() => move(-columns()), null, "ArrowUp"],
  [() => turn(1), "next-page", "PageDown"],
  [() => turn(-1), "previous-page", "PageUp"],
  [() => reframe(2, 0), "wider", "-"],
  [() => reframe(0.5, 0), "closer", "+", "="],
  [() => reframe(1, -0.5), "earlier", "["],
  [() => reframe(1, 0.5), "later", "]"],
  [() => byId("keys").showModal(), "help", "?"],
];
const onKey = new Map();

function bind(handler, id, ...keys) {
  if (id) byId(id).onclick = handler;
  keys.forEach((key) => onKey.set(key, handler));
}

ACTIONS.forEach(([action, ...triggers]) => bind(() => act(action), ...triggers));
// The dialog opens without waiting its turn, or the tag's first letters would be taken for keys.
bind(
  () => {
    const answer = current() && askTag("What is it instead?", overview.tags);
    act(() => retag(answer));
  },
  "retag",
  "t",
);

document.addEventListener("keydown", (press) => {
  const isLetter = /^[a-z]$/i.test(press.key);
  const held = isLetter && press.shiftKey ? "Shift+" : ""; // Caps Lock must not decide a whole grid
  const control = (press.ctrlKey || press.metaKey) && !press.getModifierState("AltGraph") ? "Control+" : "";
  const handler = onKey.get(control + held + (isLetter ? press.key.toLowerCase() : press.key));
  const isBrowsers = press.altKey && (isLetter || press.key.startsWith("Arrow"));
  const isControls = press.target.matches("select, input") && !isLetter;
  if (!handler || isBrowsers || isControls || document.querySelector("dialog[open]")) return;
  press.preventDefault();
  if (!press.repeat || press.key.startsWith("Arrow")) handler();
});

function onSetting(name) {
  // In the address, so that a reload keeps them.
  location.replace(`#${new URLSearchParams(SETTINGS.map((id) => [id, byId(id).value]))}`);
  byId(name).blur();
  describeProgress();
  if (name === "wanted") return showEstimate();
  return name === "top" || name === "slower" ? goTo(place, { redraw: true }) : list();
}

async function start() {
  overview = await call("overview");
  while (overview.needsName) {
    const name = await askTag("These events have no tag yet. What were you looking for?", overview.tags);
    if (name) overview = await call("overview", { name }).catch(() => overview);
  }
  document.title = `${overview.title} · earmark review`;
  byId("title").textContent = overview.title;
  byId("estimate").hidden = !overview.scored;
  describeProgress();
  byId("tag").value = overview.doubted ? "" : (overview.lastTag ?? "");
  byId("order").value = overview.doubted ? "doubt" : overview.scored ? "score" : "time";
  const kept = new URLSearchParams(location.hash.slice(1));
  for (const name of SETTINGS) {
    if (kept.has(name)) byId(name).value = kept.get(name);
    byId(name).onchange = () => act(() => onSetting(name));
  }
  byId("autoplay").onchange = () => byId("autoplay").blur();
  describeProgress();
  await list();
}

act(start);
