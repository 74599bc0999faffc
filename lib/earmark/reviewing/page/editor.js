// The large view of one event: its spectrogram under wavesurfer's waveform, cursor and draggable region.

import { byId, cover, element, hertz, length, offset, stateOf, ticks } from "./format.js";
import { call, excerptOf } from "./server.js";

const LEAD_SECONDS = 0.25; // heard before and after an event when it plays by itself

export class Editor {
  /** `onDragged` and `onDrawn` get the start and end, in seconds of the recording. */
  constructor({ onDragged, onDrawn }) {
    this.regions = WaveSurfer.Regions.create();
    this.wave = WaveSurfer.create({
      container: "#wave",
      height: 36,
      waveColor: "#9aa3ad",
      progressColor: "#5d6670",
      cursorColor: "#d0301f",
      hideScrollbar: true,
      plugins: [this.regions],
    });
    this.regions.enableDragSelection({});
    this.regions.on("region-updated", (region) => onDragged(this.#spanOf(region)));
    this.regions.on("region-created", (region) => {
      if (region.id === "event") return;
      if ((this.event?.start ?? null) === null) region.remove();
      else onDrawn(this.#spanOf(region));
    });
    this.wave.on("interaction", () => this.#start());
    new ResizeObserver(() => this.excerpt && this.#drawAxes()).observe(byId("stage"));
    this.turn = 0;
  }

  #played(seconds) {
    const { start, end, slowing } = this.excerpt;
    return (Math.min(Math.max(seconds, start), end) - start) * slowing;
  }

  /** An edge that was not moved keeps its exact time, even if it lies outside the window. */
  #spanOf(region) {
    const standing = this.event.verdict ?? this.event;
    const time = (edge) =>
      region.id === "event" && Math.abs(region[edge] - this.#played(standing[edge])) < 1e-4
        ? standing[edge]
        : +(this.excerpt.start + region[edge] / this.excerpt.slowing).toFixed(4);
    return { start: time("start"), end: time("end") };
  }

  #start(from, to) {
    this.wave.play(from, to).catch(() => {}); // a browser plays nothing before the first key or click
  }

  playOrPause() {
    if (this.wave.isPlaying()) this.wave.pause();
    else if (this.excerpt) this.#start(this.paused ? undefined : 0);
    this.paused = !this.wave.isPlaying();
  }

  async show(event, look, play) {
    const turn = ++this.turn;
    this.wave.pause();
    this.paused = false;
    this.excerpt = null;
    this.update(event);
    if (!event) return;
    byId("stage").className = "loading";
    byId("unreadable").textContent = "";
    try {
      const excerpt = await excerptOf(event, look);
      if (turn !== this.turn) return;
      byId("spectrogram").src = excerpt.picture;
      await this.wave.loadBlob(excerpt.sound, [excerpt.peaks], (excerpt.end - excerpt.start) * excerpt.slowing);
      if (turn !== this.turn) return;
      this.excerpt = excerpt;
    } catch (error) {
      if (turn === this.turn) byId("unreadable").textContent = `Cannot play ${event.fname}: ${error.message}`;
      return;
    }
    byId("stage").className = "";
    byId("slowed").textContent = this.excerpt.slowing > 1 ? `${this.excerpt.slowing} times slower` : "";
    this.#drawAxes();
    this.update(this.event);
    const { start, end } = event.verdict ?? event;
    if (play && start === null) this.#start(0);
    else if (play) this.#start(Math.max(0, this.#played(start) - LEAD_SECONDS), this.#played(end) + LEAD_SECONDS);
  }

  /** Show a change to the event, and leave the window where it is. */
  update(event) {
    this.event = event;
    this.regions.clearRegions();
    byId("neighbours").replaceChildren();
    byId("editor").className = event ? stateOf(event) : "idle";
    if (!event) return;
    const { start, end, tag } = event.verdict ?? event;
    const state = stateOf(event);
    const facts = [
      event.score !== null && `score ${event.score.toFixed(3)}`,
      event.doubt !== null && `doubt ${event.doubt.toFixed(2)}`,
      event.fname,
      start !== null && `at ${offset(start, 2)} for ${length(end - start)}`,
      event.time.replace("T", " "),
    ];
    byId("current-tag").textContent = tag;
    byId("current-state").textContent = { undecided: "", retagged: `was ${event.tag}` }[state] ?? state;
    byId("current-facts").textContent = facts.filter(Boolean).join(" · ");
    byId("current-note").textContent = event.note;
    if (!this.excerpt || start === null) return;
    if (start <= this.excerpt.end && end >= this.excerpt.start) {
      // wavesurfer takes a region of no length for a marker, which has no edges to drag.
      const span = { start: this.#played(start), end: this.#played(end) + (start === end ? 5e-5 : 0) };
      this.regions.addRegion({ id: "event", ...span, drag: false });
    }
    this.#drawNeighbours(event, this.excerpt).catch(() => {});
  }

  async #drawNeighbours(event, excerpt) {
    const others = await call("neighbours", { number: event.number, start: excerpt.start, end: excerpt.end });
    if (excerpt !== this.excerpt || event !== this.event) return;
    const box = (other, standing) => cover(element("span", { className: stateOf(other) }, standing.tag), standing, excerpt);
    byId("neighbours").replaceChildren(...others.map((other) => box(other, other.verdict ?? other)));
  }

  #drawAxes() {
    const { start, end, top } = this.excerpt;
    const label = (text, side, share) => {
      const made = element("span", {}, text);
      made.style[side] = `${100 * share}%`;
      return made;
    };
    const width = byId("stage").clientWidth;
    const times = ticks(start, end - ((end - start) * 55) / width, Math.max(3, width / 80));
    const timeLabel = (time) => label(offset(time, times.decimals), "left", (time - start) / (end - start));
    byId("seconds").replaceChildren(...times.values.map(timeLabel));
    byId("hertz").replaceChildren(...ticks(0, top, 7).values.map((value) => label(hertz(value), "bottom", value / top)));
  }
}
