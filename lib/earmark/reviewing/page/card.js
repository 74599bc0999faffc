// One event in the grid.

import { cover, element, hertz, length, offset, stateOf } from "./format.js";

const MARKS = { undecided: "", accepted: "✓ ", rejected: "✗ ", retagged: "→ " };

export class Card {
  constructor(onClick) {
    this.picture = element("span", { className: "picture" });
    this.captions = element("span");
    this.element = element("button", { onclick: onClick, tabIndex: -1 }, this.picture, this.captions);
  }

  describe(event, isCurrent) {
    const { tag, start } = event.verdict ?? event;
    const line = (className, ...texts) => element("span", { className }, ...texts.map((text) => element("span", {}, text)));
    this.element.className = `card ${stateOf(event)}${isCurrent ? " current" : ""}`;
    this.element.title = `${tag}, ${event.fname}`;
    this.captions.replaceChildren(
      line("caption", MARKS[stateOf(event)] + tag, (event.score ?? event.doubt)?.toFixed(3) ?? ""),
      line("caption where", event.fname, start === null ? "" : offset(start)),
    );
  }

  draw(event, excerpt) {
    this.picture.replaceChildren(
      element("img", { src: excerpt.picture, alt: "" }),
      event.start === null ? "" : cover(element("span", { className: "extent" }), event.verdict ?? event, excerpt),
      element("small", { className: "top" }, hertz(excerpt.top)),
      element("small", { className: "length" }, length(excerpt.end - excerpt.start)),
    );
  }
}
