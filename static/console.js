// Keeps pages up to date, and reshapes a form as it is filled in. The console renders all HTML,
// and every page also works without this script.

import { followEditor } from "./editor.js";
import { fieldsOf, guardPosts } from "./forms.js";
import { load, morph, trouble } from "./link.js";
import { followAim, holdRows, keepPlace } from "./steady.js";
import { followTicks, withTicks } from "./ticks.js";

const POLL_MS = 1000;
const TYPED = "input[type=text], input[type=search]";

/** A page that answers a form stays up to date by sending that form again, as it was sent. */
const answered = document.querySelector("form[data-answered]");
const question = answered instanceof HTMLFormElement ? fieldsOf(answered) : null;

/**
 * @param {Iterable<Element>} parts
 * @param {Document} page
 */
function update(parts, page) {
  holdRows(page);
  for (const part of parts) {
    morph(part, page, (name, _, of) => {
      return name === "open" || name === "checked" || (name === "value" && of.matches(TYPED));
    });
  }
  keepPlace();
}

async function refresh() {
  const url = document.body.dataset.liveUrl;
  if (url) {
    const page = await (question ? load(location.href, { method: "POST", body: question }) : load(withTicks(url)));
    if (page) {
      document.body.dataset.liveUrl = page.body.dataset.liveUrl ?? url;
      return update(document.querySelectorAll("[data-live]"), page);
    }
    if (trouble() !== "gone") return;
  }
  // A page that does not change, or no longer can, still shows its app's switch as it is.
  const state = document.getElementById("switch-state");
  const page = state instanceof HTMLAnchorElement && (await load(state.href, { method: "GET" }));
  if (page) update(document.querySelectorAll("#switch-state, #switch-banner"), page);
}

async function poll() {
  if (!document.hidden) await refresh().catch(reportError);
  setTimeout(poll, POLL_MS);
}

/** @param {MouseEvent} event Of any element, since a live list gains buttons. */
async function copy({ target }) {
  const button = target instanceof Element ? target.closest("[data-copy]") : null;
  const source = document.getElementById(button?.getAttribute("data-copy") ?? "");
  if (!button || !source) return;
  getSelection()?.selectAllChildren(source);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    // Browsers offer no clipboard to a page on plain HTTP.
    button.textContent = "Press Ctrl+C";
  }
}

const editor = document.querySelector("form[data-editor]");
if (editor instanceof HTMLFormElement) followEditor(editor);
document.addEventListener("click", copy);
guardPosts();
followTicks();
followAim();
setTimeout(poll, POLL_MS);
