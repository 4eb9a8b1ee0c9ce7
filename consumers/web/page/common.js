// What every view uses. Names from users' files only ever become text nodes or canvas text.
"use strict";

const EMBEDDED = JSON.parse(document.getElementById("data").textContent);
const DATA_KINDS = ["measurement_error", "data_gap"];
// Okabe and Ito's colours and three of Tol's, for all eyes, without the vermilion of sags. Shapes tell areas apart too.
const AREA_COLOURS = [
  "#0072B2",
  "#E69F00",
  "#009E73",
  "#CC79A7",
  "#56B4E9",
  "#3d3d3d",
  "#c9bb00",
  "#882255",
  "#332288",
  "#117733",
];
const AREA_CORNERS = [0, 4, 3];
const INK = "#1b2430",
  FAINT = "#5a6675",
  NO_AREA = "#9aa5b1",
  SAG = "#D55E00";

const byId = (id) => document.getElementById(id);

function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child != null && child !== false));
  return element;
}

/** Leaves the same text alone, so that a screen reader does not repeat it and a selection stays. */
function setText(id, text, className) {
  const element = byId(id);
  if (element.textContent !== text) element.textContent = text;
  if (className !== undefined) element.className = className;
}

const count = (number) => number.toLocaleString("en-US");
const counted = (number, one, many) => `${count(number)} ${number === 1 ? one : many}`;
const words = (name) => name.replaceAll("_", " ");
const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
const shortened = (name, most) => (name.length > most ? `${name.slice(0, most - 1)}…` : name);
const areaColour = (area) => (area >= 0 ? AREA_COLOURS[area % AREA_COLOURS.length] : NO_AREA);

function duration(seconds) {
  if (seconds < 1) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 120) return `${+seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

function moment(seconds, dated, precise = false) {
  if (!dated) return `${+seconds.toFixed(3)} s`;
  return `${new Date(Math.round(1000 * seconds))
    .toISOString()
    .slice(0, precise ? 23 : 19)
    .replace("T", " ")} UTC`;
}

/** On the time axis of its stream. */
const onsetOf = (event, overview) =>
  event.start ? Date.parse(event.start) / 1000 : (overview?.first_s ?? 0) + event.offset_s;
const whenOf = (event) => moment(onsetOf(event), event.start !== null, true);

function kindBadge(kind) {
  const tone = DATA_KINDS.includes(kind) ? "" : ["step", "regrouping"].includes(kind) ? "warn" : "bad";
  return el("span", { className: `badge ${tone}` }, words(kind));
}

/** Adds the outline of an area's symbol to the current path. */
function traceSymbol(context, area, x, y, radius) {
  const corners = area >= 0 ? AREA_CORNERS[area % AREA_CORNERS.length] : 0;
  if (!corners) {
    context.moveTo(x + radius, y);
    context.arc(x, y, radius, 0, 2 * Math.PI);
  }
  for (let corner = 0; corner < corners; corner++) {
    const turn = (2 * Math.PI * (corner + (corners === 4) / 2)) / corners;
    context[corner ? "lineTo" : "moveTo"](x + 1.25 * radius * Math.sin(turn), y - 1.25 * radius * Math.cos(turn));
  }
  context.closePath();
}

/** The part of the address after #, which holds the stream, the filters and the open event. */
const route = {
  get: (name) => new URLSearchParams(location.hash.slice(1)).get(name) ?? "",
  with(changes) {
    const parts = new URLSearchParams(location.hash.slice(1));
    for (const [name, value] of Object.entries(changes)) value ? parts.set(name, value) : parts.delete(name);
    return `#${parts}`;
  },
  go(changes) {
    location.hash = this.with(changes);
  },
};
