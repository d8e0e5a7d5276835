// Keeps what the user is aiming at where it is, while the page around it updates.
//
// A list that has the pointer, the keyboard's focus or a recent touch keeps its order, though its
// figures go on changing. And the page scrolls to make up for whatever grows or shrinks above.

const ROW = "main :is(tbody > [id], li[id], .lists > [id], .checks > [id])";
const CONTROL = "[data-live] :is(a, button, label)";
/** A finger cannot be seen coming, so any touch stills the lists in view for this long. */
const TOUCH_MS = 10_000;

/** @type {{x: number, y: number} | null} */
let pointer = null;
let touchedAt = -Infinity;
/** @type {{element: Element, top: number, isTouched: boolean} | null} */
let anchor = null;
/** Room added above and below the page, where it could not scroll far enough. */
const slack = { above: 0, below: 0 };
/** @type {WeakMap<Element, number>} How many rows each held list had when its hold began. */
const lengths = new WeakMap();

const isTouched = () => performance.now() - touchedAt < TOUCH_MS;
const pointedAt = () => pointer && document.elementFromPoint(pointer.x, pointer.y);

/** @param {Element} element */
function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/**
 * @param {string} kind
 * @param {boolean} isShown
 */
function note(kind, isShown) {
  document.querySelector(`[data-steady=${kind}]`)?.toggleAttribute("hidden", !isShown);
}

/**
 * @param {EventTarget | null} target
 * @param {boolean} [byTouch]
 */
function aimAt(target, byTouch = false) {
  const element = target instanceof Element ? (target.closest(CONTROL) ?? target.closest(ROW)) : null;
  anchor = element && { element, top: element.getBoundingClientRect().top, isTouched: byTouch };
}

/** @param {"above" | "below"} side @param {number} pixels */
function setSlack(side, pixels) {
  slack[side] = pixels;
  document.body.style.paddingTop = `${slack.above}px`;
  document.body.style.minHeight = `${slack.below}px`;
}

/** Scrolls the element that is aimed at back to where it was. */
export function keepPlace() {
  if (anchor?.isTouched && !isTouched()) anchor = null;
  if (!anchor && slack.above > 0) setSlack("above", 0);
  if (!anchor?.element.isConnected || !anchor.element.checkVisibility()) return;
  const moved = anchor.element.getBoundingClientRect().top - anchor.top;
  if (Math.abs(moved) < 1 || anchor.top < 0 || anchor.top > innerHeight) return;
  const givenBack = Math.min(slack.above, Math.max(moved, 0));
  const wanted = scrollY + moved - givenBack;
  if (scrollY === 0 && wanted > 0) note("above", true);
  setSlack("above", slack.above - givenBack + Math.max(-wanted, 0));
  if (wanted + innerHeight > document.documentElement.scrollHeight) setSlack("below", Math.ceil(wanted + innerHeight));
  scrollTo(scrollX, Math.max(wanted, 0));
}

/**
 * Gives the lists that are in use the order that they have now, in a fresh copy of the page.
 * @param {Document} page
 */
export function holdRows(page) {
  const aims = [pointedAt(), document.querySelector(":focus-visible")];
  const isAimedAt = (/** @type {Element} */ element) => aims.some((aim) => element.contains(aim));
  const rows = [...document.querySelectorAll(ROW)].filter((row) => row.closest("[data-live]"));
  let differs = false;
  // Outer lists come first, so an inner one that has gone is put back before it is looked for.
  for (const list of new Set(rows.flatMap((row) => row.parentElement ?? []))) {
    if (!isAimedAt(list) && !(isTouched() && isInView(list))) lengths.delete(list);
    else if (hold(list, page, isAimedAt)) differs = true;
  }
  note("rows", differs);
}

/**
 * New rows go last. One that has gone stays, faded, unless it is among those extra ones.
 * @param {Element} list
 * @param {Document} page
 * @param {(row: Element) => boolean} isAimedAt
 * @returns {boolean} Whether that differs from the list as it is now.
 */
function hold(list, page, isAimedAt) {
  const owner = list.closest("[id]");
  const ownersCopy = owner && page.getElementById(owner.id);
  const copy = owner === list ? ownersCopy : ownersCopy?.querySelector(list.localName);
  if (!copy) return false;
  const rowsOf = (/** @type {Element} */ it) => [...it.children].filter((row) => row.id);
  const [shown, fresh] = [rowsOf(list), rowsOf(copy)];
  if (!lengths.has(list)) lengths.set(list, shown.length);
  const places = Math.max(shown.findIndex(isAimedAt) + 1, lengths.get(list) ?? 0);
  const held = shown.flatMap((row, place) => {
    const current = fresh.find(({ id }) => id === row.id);
    if (current || place >= places) return current ?? [];
    const gone = page.importNode(row, true);
    gone.classList.add("gone");
    return gone;
  });
  copy.prepend(...held);
  return held.some((row, place) => row !== fresh[place]);
}

export function followAim() {
  addEventListener("pointermove", (event) => {
    if (event.pointerType === "touch") return;
    pointer = { x: event.clientX, y: event.clientY };
    aimAt(event.target);
  });
  document.documentElement.addEventListener("pointerleave", (event) => {
    if (event.pointerType !== "touch") pointer = anchor = null;
  });
  addEventListener("pointerdown", (event) => {
    if (event.pointerType !== "touch") return;
    [pointer, touchedAt] = [null, performance.now()];
    aimAt(event.target, true);
  });
  addEventListener("focusin", ({ target }) => {
    if (target instanceof Element && target.matches(":focus-visible")) aimAt(target);
  });
  for (const type of ["scroll", "resize"]) {
    addEventListener(type, () => {
      const top = anchor?.element.getBoundingClientRect().top ?? 0;
      // A page scrolls by whole pixels, and what that leaves over must not add up.
      if (anchor && Math.abs(top - anchor.top) >= 1) anchor.top = top;
      if (scrollY === 0) note("above", false);
    });
  }
  // The wheel brings another row under a pointer that has not moved.
  addEventListener("scrollend", () => {
    if (pointer && !anchor?.element.matches(":focus-visible")) aimAt(pointedAt());
  });
  // What the user changes in a form is meant to move things.
  for (const type of ["input", "submit"]) addEventListener(type, () => (anchor = null));
  new ResizeObserver(keepPlace).observe(document.querySelector("main") ?? document.body);
}
