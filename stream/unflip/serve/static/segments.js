// Where the model or the labels go wrong. These are tables, since a segment's name is the user's text.
"use strict";

function showSegments({ segments, metric_names: names }) {
  const { rows, metric } = segments;
  if (!applies("#segments", rows.length)) return;
  const name = names[metric].name;
  const ranged = (key, ends) => (row) => withRemark(percent(row[key]), row[ends] && between(row[ends], percent));
  const columns = [
    ["Field", (row) => row.field, "text"],
    ["Value", (row) => row.value, "text whole"],
    ["Events", (row) => count(row.events), "number"],
    [`${name} against the labels`, (row) => bar(row.observed), "gauge"],
    anyHas(rows, "interval") && ["Estimated", ranged("estimated", "interval"), "number"],
    anyHas(rows, "true") && ["True", (row) => percent(row.true), "number"],
    anyHas(rows, "label_errors") && ["Wrong labels", ranged("label_errors", "label_errors_interval"), "number"],
    rows.some((row) => row.audits) && ["Audits", (row) => count(row.audits), "number"],
  ];
  const reading = sentences(
    "Over the whole stream.",
    anyHas(rows, "label_errors") ? "A dash means that a segment has too few audits." : "Only audits can tell whether a low figure is the model's fault or the labels'.",
  );
  showTable("#segments", rows, columns, { first: 12, reading });
}

function showWeakSegments({ weak_segments: rows = [] }) {
  if (!applies("#weak-segments", rows.length)) return;
  const compared = (heading, key) => anyHas(rows, key) && [
    heading, (row) => withRemark(percent(row[key]?.share), row[key] && `${percent(row[key].elsewhere)} elsewhere`), "number",
  ];
  const faults = { model: "The model", labels: "The labels", both: "Both" };
  showTable("#weak-segments", rows, [
    ["Field", (row) => row.field, "text"],
    ["Value", (row) => row.value ?? "left out", "text whole"],
    ["Labelled events", (row) => withRemark(count(row.events), percent(row.share)), "number"],
    compared("Prediction and label differ", "disagreement"),
    compared("Model errors", "model_errors"),
    compared("Label errors", "label_errors"),
    ["At fault", (row) => faults[row.at_fault] ?? "Needs audits", "text"],
  ]);
}
