// Draws the rate limit that is being typed over its target's recent traffic.

import { ask, element, painter, setText } from "./board.js";

/** @typedef {{verdict: string, who: string, harms: boolean, detail: string, caveats: string[], board: import("./board.js").Board | null}} Preview */

const TYPING_PAUSE_MS = 150;
const LIVE_MS = 1000;

/**
 * @param {HTMLElement} section
 * @param {HTMLElement} verdict Beside the sentence, where it is always in view.
 * @param {HTMLFormElement} form
 */
function follow(section, verdict, form) {
  const container = section.querySelector("[data-board]");
  const caveats = section.querySelector("[data-caveats]");
  if (!container || !caveats) return;
  const paint = painter(container);
  let previewed = "";
  let timer = 0;
  let turn = 0;

  /** @param {Preview | null} preview */
  function show(preview) {
    section.classList.toggle("behind", !preview);
    setText(verdict.querySelector("[data-verdict]"), preview?.verdict ?? "The preview could not be updated");
    setText(verdict.querySelector("[data-who]"), preview?.who ?? "");
    verdict.classList.toggle("harms", preview?.harms ?? false);
    if (!preview) return;
    section.hidden = verdict.hidden = preview.verdict === "";
    setText(section.querySelector("[data-detail]"), preview.detail);
    if (caveats?.textContent !== preview.caveats.join("")) {
      caveats?.replaceChildren(...preview.caveats.map((why) => element("li", "", why)));
    }
    paint(preview.board);
  }

  async function refresh() {
    const own = ++turn;
    if (!document.hidden) {
      const body = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
      body.set("previewed", previewed);
      const preview = await ask(section.dataset.preview ?? "", body);
      // More was typed meanwhile.
      if (own !== turn) return;
      show(preview);
    }
    timer = setTimeout(refresh, LIVE_MS);
  }

  form.addEventListener("input", ({ target }) => {
    const name = target instanceof Element ? target.getAttribute("name") : null;
    previewed = name?.match(/^limits\[\d+\]\./)?.[0] ?? previewed;
    turn++;
    clearTimeout(timer);
    timer = setTimeout(refresh, TYPING_PAUSE_MS);
  });
  refresh();
}

const estimate = document.getElementById("estimate");
const editor = estimate?.closest("form");
const verdict = document.getElementById("verdict");
if (estimate && verdict && editor) follow(estimate, verdict, editor);
