// Figures as words, and words as elements. Nothing on the page is ever parsed as HTML.
"use strict";

const UNKNOWN = "–";

// In the order shown. A metric that is not a `share` is printed as a plain number.
const METRICS = {
  accuracy: { name: "Accuracy", share: true },
  am: { name: "Balanced accuracy", share: true },
  precision: { name: "Precision", share: true },
  recall: { name: "Recall", share: true },
  f1: { name: "F1", share: true },
  auc: { name: "AUC" },
  log_loss: { name: "Log loss", lowerIsBetter: true },
  average_precision: { name: "Average precision", share: true },
  micro_f1: { name: "Micro F1", share: true },
  macro_f1: { name: "Macro F1", share: true },
  ranking_loss: { name: "Ranking loss", share: true, lowerIsBetter: true },
  one_error: { name: "One-error", share: true, lowerIsBetter: true },
  hamming_loss: { name: "Hamming loss", share: true, lowerIsBetter: true },
  coverage: { name: "Coverage", lowerIsBetter: true },
};

const SIGNALS = {
  rho_pos: "the flip rate of positives",
  rho_neg: "the flip rate of negatives",
  quality: "the model's quality",
};

const isMultilabel = (status) => status.task === "multilabel";
const mainMetric = (status) => (isMultilabel(status) ? "average_precision" : "accuracy");
const mainBasis = (status) => (isMultilabel(status) ? "observed" : "estimated");

const count = (value) => (value == null ? UNKNOWN : Math.round(value).toLocaleString("en"));
const decimal = (value) => (value == null ? UNKNOWN : value.toFixed(3));
const percent = (value) => (value == null ? UNKNOWN : `${(100 * value).toFixed(1)}%`);
const figure = (metric, value) => (METRICS[metric].share ? percent(value) : decimal(value));
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
const words = (key) => capitalised(key.replaceAll("_", " "));
const asText = (value) => (value == null ? UNKNOWN : String(value));

function between(interval, format) {
  return interval ? `${format(interval[0])} to ${format(interval[1])}` : UNKNOWN;
}

function duration(seconds) {
  if (seconds < 120) return `${count(Math.max(seconds, 0))} s`;
  if (seconds < 7200) return `${count(seconds / 60)} min`;
  return `${count(seconds / 3600)} h`;
}

function totalLag(health) {
  const lags = Object.values(health.lag);
  return lags.length ? lags.reduce((sum, lag) => sum + lag) : null;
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
