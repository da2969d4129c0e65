// Figures as words, and words as elements. Nothing on the page is ever parsed as HTML.
"use strict";

const UNKNOWN = "–";

const count = (value) => (value == null ? UNKNOWN : Math.round(value).toLocaleString("en"));
const decimal = (value) => (value == null ? UNKNOWN : value.toFixed(3));
const percent = (value) => (value == null ? UNKNOWN : `${(100 * value).toFixed(1)}%`);
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
const words = (key) => capitalised(key.replaceAll("_", " "));
const asText = (value) => value ?? UNKNOWN;
const sentences = (...parts) => parts.filter(Boolean).join(" ");
const formatOf = (status, metric) => (status.metric_names[metric].is_share ? percent : decimal);
const localTime = (seconds) => new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
const utcTime = (seconds) => `${new Date(seconds * 1000).toISOString().slice(0, 16).replace("T", " ")} UTC`;

// The summary counts a record in each pass. People count it once.
const perPass = (status, number) => number / (status.passes ?? 1);

function between(interval, format) {
  return interval ? `${format(interval[0]).replace("%", "")}–${format(interval[1])}` : UNKNOWN;
}

function duration(seconds) {
  if (seconds < 120) return `${count(Math.max(seconds, 0))} s`;
  if (seconds < 7200) return `${count(seconds / 60)} min`;
  return `${count(seconds / 3600)} h`;
}

const select = (selector) => document.querySelector(selector);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// Leaves equal content alone, so that a reader's selection survives an update.
function fill(selector, ...children) {
  const target = select(selector);
  const fresh = target.cloneNode();
  fresh.append(...children);
  if (!fresh.isEqualNode(target)) target.replaceChildren(...fresh.childNodes);
}

// An option or a command must not break at its hyphens.
function withOptions(text) {
  const parts = text.split(/((?<!\S)--[a-z][a-z-]*|`[^`]+`)/);
  return parts.map((part, index) => (index % 2 ? element("code", "", part.replaceAll("`", "")) : part));
}

const showReading = (card, text) => fill(`${card} .reading`, ...withOptions(text));

// Shows a card only where it applies, and says whether it does.
function applies(card, condition) {
  select(card).hidden = !condition;
  return Boolean(condition);
}

// The chosen value of a menu that offers [value, text] pairs.
function chosen(selector, offered) {
  const menu = select(selector);
  if (offered.map(([value]) => value).join() !== [...menu.options].map((option) => option.value).join()) {
    menu.replaceChildren(...offered.map(([value, text]) => new Option(text, value)));
  }
  menu.hidden = offered.length < 2;
  return menu.value;
}
