// Keeps pages up to date, and reshapes a form as it is filled in. The console renders all HTML,
// and every page also works without this script.

import { followEditor } from "./editor.js";
import { guardPosts } from "./forms.js";
import { load, morph } from "./link.js";
import { followTicks, withTicks } from "./ticks.js";

const POLL_MS = 1000;
const TYPED = "input[type=text], input[type=search]";

async function poll() {
  const url = document.body.dataset.liveUrl;
  if (!url) return;
  const page = document.hidden ? null : await load(withTicks(url));
  if (page) {
    document.body.dataset.liveUrl = page.body.dataset.liveUrl ?? url;
    for (const part of document.querySelectorAll("[data-live]")) {
      morph(part, page, (name, _, of) => {
        return name === "open" || name === "checked" || (name === "value" && of.matches(TYPED));
      });
    }
  }
  setTimeout(poll, POLL_MS);
}

/** @param {Element} button */
function offerCopy(button) {
  button.addEventListener("click", async () => {
    const source = document.getElementById(button.getAttribute("data-copy") ?? "");
    if (!source) return;
    getSelection()?.selectAllChildren(source);
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      // Browsers offer no clipboard to a page on plain HTTP.
      button.textContent = "Press Ctrl+C";
    }
  });
}

const editor = document.querySelector("form[data-editor]");
if (editor instanceof HTMLFormElement) followEditor(editor);
document.querySelectorAll("[data-copy]").forEach(offerCopy);
guardPosts();
followTicks();
setTimeout(poll, POLL_MS);
