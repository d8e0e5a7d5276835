// Draws a board of charts, as the console describes it in `pages/charts.rs`.

import uPlot from "./vendor/uplot.js";

/**
 * @typedef {{label: string, tone: string, shape: "area" | "line" | "limit", values: (number | null)[]}} Line
 * @typedef {{id: string, title: string, unit: string, note: string, empty: string, lines: Line[]}} Chart
 * @typedef {{at: number, text: string}} Mark
 * @typedef {{from: number, to: number, times: number[], charts: Chart[], marks: Mark[], note: string}} Board
 * @typedef {(from: number, to: number) => void} Zoom
 */

const DAY = 86400;
const TAP_PIXELS = 16;
const PATIENCE_MS = 4000;
const FONT = `11px ${getComputedStyle(document.body).fontFamily}`;
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/**
 * Asks the console for JSON. The page's own refresh says so if the console does not answer.
 * @param {string} url
 * @param {URLSearchParams} [body] Posted, if given.
 * @returns {Promise<any>} Null if there was no answer.
 */
export async function ask(url, body) {
  try {
    const headers = { "x-tidegate-background": "1" };
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const response = await fetch(url, { method: body ? "POST" : "GET", body, headers, signal });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children Strings stay text.
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * Leaves unchanged text alone, so that it can be selected.
 * @param {Element | null} target
 * @param {string} text
 */
export function setText(target, text) {
  if (target && target.textContent !== text) target.textContent = text;
}

/**
 * A time in UTC, as on every page, with its date unless that is today.
 * @param {number} at Seconds since 1970.
 */
export function timeInWords(at) {
  const date = new Date(at * 1000);
  const isToday = Math.floor(at / DAY) === Math.floor(Date.now() / 1000 / DAY);
  return `${isToday ? "" : `${dayOf(date)}, `}${timeOf(date)} UTC`;
}

/** @param {Date} date */
const dayOf = (date) => date.toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });

/** @param {Date} date */
const timeOf = (date) => date.toLocaleTimeString("en-GB", { timeZone: "UTC" });

/**
 * @param {number} at
 * @param {number} step The seconds between two labels.
 */
function tickInWords(at, step) {
  const date = new Date(at * 1000);
  const time = timeOf(date);
  if (step >= DAY || (step >= 3600 && time === "00:00:00")) return dayOf(date);
  return step < 60 ? time : time.slice(0, 5);
}

/**
 * @param {number} level
 * @param {string} unit
 */
function levelInWords(level, unit) {
  if (level === 0 || unit === "/s") return brief.format(level);
  const larger = new Map([[" ms", " s"], [" MB", " GB"]]).get(unit);
  return larger && level >= 1000 ? brief.format(level / 1000) + larger : brief.format(level) + unit;
}

/** One chart. It is rebuilt only when its set of lines changes. */
class Figure {
  /**
   * @param {Chart} chart
   * @param {Board} board
   * @param {Zoom} [zoom]
   */
  constructor(chart, board, zoom) {
    this.chart = chart;
    this.board = board;
    this.readings = chart.lines.map(() => element("b", ""));
    this.keys = chart.lines.map((line) => element("i", `${line.shape} tone-${line.tone}`));
    const legend = chart.lines.map((line, i) => element("li", "", this.keys[i], line.label, " ", this.readings[i]));
    this.time = element("span", "");
    const words = chart.empty.split(/(--[\w-]+)/).map((it, i) => (i % 2 ? element("span", "flag", it) : it));
    this.empty = element("p", "blank", element("span", "", ...words));
    this.note = element("p", "hint");
    this.canvas = element("div", "plot", this.empty);
    const caption = element("figcaption", "", element("h3", "", chart.title, this.time), element("ul", "", ...legend));
    this.root = element("figure", `chart-${chart.id}`, caption, this.canvas, this.note);
    this.plot = new uPlot(this.options(zoom), [[], ...chart.lines.map(() => [])], this.canvas);
    if (zoom) dragByTouch(this.plot);
    this.sizes = new ResizeObserver(() => {
      this.plot.setSize({ width: this.canvas.clientWidth, height: this.canvas.clientHeight });
    });
    this.sizes.observe(this.canvas);
  }

  /**
   * @param {Zoom} [zoom]
   * @returns {uPlot.Options}
   */
  options(zoom) {
    // A canvas cannot read `light-dark()`, so colours come from elements that wear them.
    const muted = () => getComputedStyle(this.time).color;
    const grid = { stroke: () => getComputedStyle(this.canvas).borderTopColor, width: 1 };
    const axis = { stroke: muted, font: FONT, ticks: { show: false }, gap: 6 };
    const series = this.chart.lines.map((line, i) => {
      const stroke = () => getComputedStyle(this.keys[i]).color;
      const fill = () => `color-mix(in srgb, ${stroke()} 13%, transparent)`;
      const shapes = {
        area: { fill },
        line: {},
        limit: { dash: [6 * devicePixelRatio, 4 * devicePixelRatio], paths: uPlot.paths.stepped?.({ align: 1 }) },
      };
      return { stroke, width: 1.5, points: { show: false, filter: lonePoints, size: 4, fill: stroke }, ...shapes[line.shape] };
    });
    return {
      width: 0,
      height: 0,
      padding: [8, 6, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, sync: { key: "board" }, drag: { x: !!zoom, setScale: false } },
      scales: {
        x: { range: () => [this.board.from, this.board.to] },
        y: { range: (_, __, most) => [0, Math.max(most ?? 0, 1) * 1.1] },
      },
      axes: [
        {
          ...axis,
          size: 24,
          space: (_, __, ___, ____, width) => (width < 300 ? 55 : 85),
          grid: { show: false },
          values: (plot, ticks, _, __, step) => {
            const fits = (/** @type {number} */ at) => plot.valToPos(at, "x") < plot.bbox.width / devicePixelRatio - 20;
            return ticks.map((at) => (fits(at) ? tickInWords(at, step) : null));
          },
          splits: (plot, _, from, to, step) => {
            const ticks = [];
            for (let at = Math.ceil(from / step) * step; at <= to; at += step) ticks.push(at);
            // A narrow chart may hold no round time that has room for its label.
            const hasRoom = ticks.length > 0 && (ticks[0] - from) / (to - from) < 1 - 20 / (plot.bbox.width / devicePixelRatio);
            return hasRoom ? ticks : [(from + to) / 2];
          },
        },
        { ...axis, size: this.chart.unit.startsWith(" ") ? 52 : 38, space: 28, grid, values: (_, ticks) => ticks.map((it) => levelInWords(it, this.chart.unit)) },
      ],
      series: [{}, ...series],
      hooks: {
        draw: [(plot) => this.drawMarks(plot, muted())],
        setCursor: [(plot) => this.read(plot)],
        setSelect: [
          (plot) => {
            const { left, width } = plot.select;
            plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
            if (width > 5) zoom?.(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
          },
        ],
      },
    };
  }

  /**
   * @param {Chart} chart
   * @param {Board} board
   */
  show(chart, board) {
    this.chart = chart;
    this.board = board;
    this.empty.hidden = chart.lines.some((line) => line.values.some((value) => value !== null));
    setText(this.note, chart.note);
    this.plot.setData([board.times, ...chart.lines.map((line) => line.values)]);
    this.read(this.plot);
  }

  /**
   * Puts the values under the pointer in the legend, or else the latest.
   * @param {uPlot} plot
   */
  read(plot) {
    const left = plot.cursor.left ?? -1;
    const index = left < 0 ? null : plot.posToIdx(left);
    const at = index === null ? undefined : this.board.times[index];
    setText(this.time, at === undefined ? this.latest() : timeInWords(at));
    this.chart.lines.forEach((line, i) => {
      const value = line.values.at(index ?? -1) ?? null;
      setText(this.readings[i], value === null ? "–" : (value < 100 ? brief : whole).format(value) + this.chart.unit);
    });
    const near = this.board.marks.filter((mark) => Math.abs(plot.valToPos(mark.at, "x") - left) < 6);
    plot.over.title = near.map((mark) => mark.text).join("\n");
  }

  /** What the legend's figures are of while the pointer is elsewhere. */
  latest() {
    const last = this.board.times.at(-1);
    if (last === undefined) return "";
    return last === this.board.to ? "last second" : timeInWords(last);
  }

  /**
   * @param {uPlot} plot
   * @param {string} colour
   */
  drawMarks(plot, colour) {
    const { ctx, bbox } = plot;
    const unit = devicePixelRatio;
    ctx.save();
    ctx.fillStyle = colour;
    for (const mark of this.board.marks.filter(({ at }) => at >= this.board.from && at <= this.board.to)) {
      const x = Math.round(plot.valToPos(mark.at, "x", true));
      ctx.globalAlpha = 0.5;
      ctx.fillRect(x - unit / 2, bbox.top, unit, bbox.height);
      ctx.globalAlpha = 1;
      ctx.fill(new Path2D(`M${x} ${bbox.top} l${-4 * unit} ${-6 * unit} h${8 * unit} z`));
    }
    ctx.restore();
  }

  remove() {
    this.sizes.disconnect();
    this.plot.destroy();
    this.root.remove();
  }
}

/**
 * Lets a finger select a span, as uPlot lets only a mouse. Upright swipes still scroll the page.
 * @param {uPlot} plot
 */
function dragByTouch(plot) {
  const { over } = plot;
  over.style.touchAction = "pan-y pinch-zoom";
  /** @type {number | null} */
  let start = null;
  /** @param {PointerEvent} event */
  const place = ({ clientX }) => Math.min(Math.max(clientX - over.getBoundingClientRect().left, 0), over.clientWidth);
  /** @param {PointerEvent} event */
  const select = (event) => {
    if (start === null || !event.isPrimary) return;
    const end = event.type === "pointercancel" ? start : place(event);
    // A finger that only taps also moves a little.
    const width = Math.abs(end - start) < TAP_PIXELS ? 0 : Math.abs(end - start);
    const isOver = event.type !== "pointermove";
    plot.setSelect({ left: Math.min(start, end), top: 0, width, height: over.clientHeight }, isOver);
    if (isOver) start = null;
  };
  over.addEventListener("pointerdown", (event) => {
    if (event.isPrimary) start = event.pointerType === "touch" ? place(event) : null;
  });
  over.addEventListener("pointermove", select);
  over.addEventListener("pointerup", select);
  over.addEventListener("pointercancel", select);
}

/**
 * The values that have no neighbour, which a line alone would not show.
 * @param {uPlot} plot
 * @param {number} series
 */
function lonePoints(plot, series) {
  const values = [...plot.data[series]];
  const has = (/** @type {number} */ i) => typeof values[i] === "number";
  return values.flatMap((_, i) => (has(i) && !has(i - 1) && !has(i + 1) ? [i] : []));
}

/**
 * Returns a function that draws a board in `container`, or clears it.
 * @param {Element} container
 * @param {Zoom} [zoom] Called when the reader drags across a chart.
 */
export function painter(container, zoom) {
  /** @type {Figure[]} */
  let figures = [];
  let drawn = "";
  return (/** @type {Board | null} */ board) => {
    const outline = JSON.stringify(board?.charts.map((chart) => [chart.id, chart.lines.map((line) => line.label)]) ?? []);
    if (outline !== drawn) {
      drawn = outline;
      figures.forEach((figure) => figure.remove());
      figures = board?.charts.map((chart) => new Figure(chart, board, zoom)) ?? [];
      container.append(...figures.map((figure) => figure.root));
    }
    board?.charts.forEach((chart, i) => figures[i].show(chart, board));
  };
}
