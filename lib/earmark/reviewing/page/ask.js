// The dialog that asks for a tag.

import { byId, element } from "./format.js";

const MOST_MATCHES = 12;

/** Gives what was typed or picked, or null. Typing alone never picks, so a new tag may be the start of a known one. */
export function askTag(question, known, initial = "") {
  const [dialog, input] = [byId("ask"), byId("answer")];
  const { promise, resolve } = Promise.withResolvers();
  const finish = (tag) => {
    dialog.close();
    resolve(tag || null);
  };
  let matches = [];
  let picked = -1;
  const offer = (text) => {
    matches = known.filter((tag) => tag.toLowerCase().includes(text.trim().toLowerCase())).slice(0, MOST_MATCHES);
    picked = -1;
    const button = (tag) => element("button", { type: "button", onclick: () => finish(tag) }, tag);
    byId("matches").replaceChildren(...matches.map(button));
  };
  input.oninput = () => offer(input.value);
  input.onkeydown = (press) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[press.key];
    if (!step || !matches.length) return;
    press.preventDefault();
    picked = Math.min(Math.max(picked + step, 0), matches.length - 1);
    input.value = matches[picked];
    [...byId("matches").children].forEach((button, index) => button.classList.toggle("picked", index === picked));
  };
  input.form.onsubmit = (submission) => {
    submission.preventDefault();
    finish(input.value.trim());
  };
  byId("question").textContent = question;
  input.value = initial;
  dialog.oncancel = () => resolve(null);
  dialog.onclose = () => dialog.open || resolve(null); // it comes late, perhaps after the next question
  offer("");
  dialog.showModal();
  input.select();
  return promise;
}
