// The curve of precision against threshold, and the threshold that is offered.

import { byId, count, element, percent, ticks } from "./format.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [34, 268, 10, 118];

function shape(name, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.textContent = text;
  return made;
}

export function drawPrecision(estimate, tag, wanted) {
  const [least, most] = estimate && estimate.range[0] < estimate.range[1] ? estimate.range : [0, 1];
  const x = (score) => LEFT + ((RIGHT - LEFT) * (score - least)) / (most - least);
  const y = (share) => BOTTOM - (BOTTOM - TOP) * share;
  const points = estimate?.points ?? [];
  const path = (field) => points.map((point) => `${x(point.threshold)},${y(point[field])}`);
  const { values, decimals } = ticks(least, most, 6);
  const offer = estimate?.offer;
  byId("curve").replaceChildren(
    ...[0, 0.5, 1].flatMap((share) => [
      shape("line", { class: "rule", x1: LEFT, x2: RIGHT, y1: y(share), y2: y(share) }),
      shape("text", { x: LEFT - 4, y: y(share) + 3, "text-anchor": "end" }, percent(share)),
    ]),
    ...values.map((score) => shape("text", { x: x(score), y: BOTTOM + 14, "text-anchor": "middle" }, score.toFixed(decimals))),
    shape("polygon", { class: "band", points: [...path("low"), ...path("high").reverse()].join(" ") }),
    shape("polyline", { class: "estimate", points: path("precision").join(" ") }),
    shape("line", { class: "mark", x1: LEFT, x2: RIGHT, y1: y(wanted), y2: y(wanted) }),
    offer ? shape("line", { class: "mark", x1: x(offer.threshold), x2: x(offer.threshold), y1: TOP, y2: BOTTOM }) : "",
  );
  if (offer) {
    const kept = `${count(offer.events)} of ${count(estimate.events)} ${tag} events`;
    const precision = `${percent(offer.precision)} (${percent(offer.low)} to ${percent(offer.high)})`;
    const threshold = element("strong", {}, `Threshold ${+offer.threshold.toFixed(4)}`);
    byId("offer").replaceChildren(threshold, ` keeps ${kept}, at a precision of ${precision}.`);
  } else {
    const decided = count(points.at(-1)?.decided ?? 0);
    byId("offer").textContent = `No threshold for ${tag} yet (${decided} decided). The order “random sample” finds one soonest.`;
  }
}
