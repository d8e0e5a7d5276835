// Asks the console for pages in the background, and shows when it does not answer.

import { Idiomorph } from "./vendor/idiomorph.js";

export const PATIENCE_MS = 4000;

/** @param {string} kind Which banner to show, or "" for none. */
function showTrouble(kind) {
  for (const banner of document.querySelectorAll("[data-trouble]")) {
    banner.toggleAttribute("hidden", banner.getAttribute("data-trouble") !== kind);
  }
  document.body.classList.toggle("stale", kind !== "");
}

/** @returns {string} Which banner is shown, or "" if none. */
export function trouble() {
  return document.querySelector("[data-trouble]:not([hidden])")?.getAttribute("data-trouble") ?? "";
}

/**
 * Fetches a page, or says why it could not.
 * @param {string} url
 * @param {RequestInit} [request]
 * @returns {Promise<Document | null>}
 */
export async function load(url, request) {
  try {
    const response = await fetch(url, {
      ...request,
      headers: { "x-tidegate-background": "1" },
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const html = await response.text();
    if (response.ok || [409, 422].includes(response.status)) {
      // Only the page's own address can say that what it shows exists again.
      if (!request || trouble() !== "gone") showTrouble("");
      return new DOMParser().parseFromString(html, "text/html");
    }
    showTrouble({ 401: "logged-out", 403: "forbidden", 404: "gone" }[response.status] ?? "silent");
  } catch {
    showTrouble("silent");
  }
  return null;
}

/**
 * Makes an element match its copy in another page, in place, so that focus and selection stay.
 * @param {Element | null} element
 * @param {Document} page
 * @param {(attribute: string, change: string, of: Element) => boolean} belongsToUser What to leave.
 */
export function morph(element, page, belongsToUser) {
  const copy = element && page.getElementById(element.id);
  if (!element || !copy) return;
  Idiomorph.morph(element, copy.cloneNode(true), {
    callbacks: {
      beforeAttributeUpdated: (name, of, change) => !belongsToUser(name, change, of),
      // Another script draws these, so the console's copy is only their empty shell.
      beforeNodeMorphed: (node) => !(node instanceof Element && node.hasAttribute("data-own")),
    },
  });
}
