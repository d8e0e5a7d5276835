// Sends forms so that nothing typed is lost: not to Back, a reload, an outage or an ended session.

import { PATIENCE_MS, load } from "./link.js";

const TYPED_IN = "input[type=text], input[type=password], input[type=file], textarea";

/** @param {HTMLFormElement} form */
export function fieldsOf(form) {
  return new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
}

/**
 * The console keeps what is posted to such an address, and shows it again to whoever posted it.
 * @param {string} address
 */
export function withNewDraft(address) {
  const url = new URL(address);
  url.searchParams.set("draft", crypto.getRandomValues(new BigUint64Array(1))[0].toString(36));
  return url.href;
}

/**
 * Names a new draft for each sending, so that Back finds every earlier result.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
function nameDraft(form, button) {
  if (button instanceof HTMLButtonElement && button.hasAttribute("formaction")) {
    button.formAction = withNewDraft(button.formAction);
  } else {
    form.action = withNewDraft(form.action);
  }
}

/** A double click posts once, and a form with typing in it leaves only for a console that takes it. */
export function guardPosts() {
  let sentAt = -Infinity;
  let isCleared = false;
  document.addEventListener("submit", async (event) => {
    const { target: form, submitter } = event;
    if (isCleared || event.defaultPrevented) return;
    // A field that is named "method" hides the property.
    if (!(form instanceof HTMLFormElement) || form.getAttribute("method") !== "post") return;
    if (event.timeStamp - sentAt < PATIENCE_MS) return event.preventDefault();
    sentAt = event.timeStamp;
    if (form.matches(".login") || !form.querySelector(TYPED_IN)) return;

    event.preventDefault();
    if (!(await load(location.pathname, { method: "HEAD" })) || (submitter && !submitter.isConnected)) {
      sentAt = -Infinity;
      return;
    }
    if (form.hasAttribute("data-kept")) nameDraft(form, submitter);
    isCleared = true;
    form.requestSubmit(submitter);
    isCleared = false;
  });
  addEventListener("pageshow", () => (sentAt = -Infinity));
  // Back and reload now open this address, where they would have posted its form again.
  history.replaceState(null, "", location.href);
}
