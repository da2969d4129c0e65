// The lists of single events: the audit queue, suspects and rejects.
"use strict";

const LEFT_OUT = "Event contents are left out. --show-events on shows them.";

function showReview({ status, live }) {
  for (const button of document.querySelectorAll(".pause")) button.hidden = !live;
  for (const [card, showList] of Object.entries({ "#queue": showQueue, "#suspects": showSuspects, "#rejects": showRejects })) {
    if (select(`${card} .pause`).ariaPressed !== "true") showList(status);
  }
}

// The id, with the place in the source under it.
function eventColumn(rows) {
  const name = (row) => row.id ?? (row.event == null ? UNKNOWN : `event ${count(row.event)}`);
  return [anyHas(rows, "id") ? "Id" : "Event", (row) => withRemark(name(row), row.where), "text origin"];
}

// A long content is cut to two lines until it has the focus.
function contentColumn(rows) {
  const content = (row) => Object.assign(element("span", "", asText(row.record)), { tabIndex: 0 });
  return anyHas(rows, "record") && ["Content", content, "text record"];
}

function showQueue({ audits, with_contents: withContents }) {
  const rows = audits.queue;
  if (!applies("#queue", rows.length)) return;
  const columns = [
    eventColumn(rows),
    ["Label", (row) => asText(row.label), "text"],
    ["Predicted", (row) => asText(row.prediction), "text"],
    contentColumn(rows),
  ];
  const reading = sentences(
    "Events drawn for an audit.",
    audits.waiting > rows.length && `These are the latest ${rows.length} of ${count(audits.waiting)}: the download has more.`,
    "Answer them on the review page (--review, or `unflip review`), or fill in the download and feed it back.",
    !withContents && LEFT_OUT,
  );
  showTable("#queue", rows, columns, { first: 5, reading });
}

function similarCell({ similar }) {
  const line = ({ id, label, text }) => Object.assign(element("div", "", label, " ", element("span", "muted", text ?? id)), { title: text ? `${id}: ${text}` : id });
  return element("div", "", ...similar.map(line));
}

function showSuspects({ suspects: rows, suspect_count: found, task, with_contents: withContents }) {
  if (!applies("#suspects", rows.length)) return;
  const isTags = task === "multilabel";
  const columns = [
    ["Rank", (row) => count(rows.indexOf(row) + 1), "number"],
    eventColumn(rows),
    [isTags ? "Tag" : "Label", (row) => asText(row.label), "text"],
    [isTags ? "Correction" : "Model's choice", (row) => asText(row.correction), "text"],
    contentColumn(rows),
    rows.some((row) => row.similar.length) && ["Labels of similar events", similarCell, "text similar"],
  ];
  const reading = sentences(
    found > rows.length ? `The ${rows.length} most doubtful of ${count(found)} suspects: the download has up to 500, and --suspects all.` : "The labels that the model doubts most.",
    "Some will be right. Fill in the download and feed it back: corrections teach, but do not count as audits.",
    !anyHas(rows, "where") && !anyHas(rows, "record") && "An event that waits for its label keeps its place and content only with --suspects.",
    !withContents && LEFT_OUT,
  );
  showTable("#suspects", rows, columns, { first: 5, reading });
}

function showRejects({ rejects: rows, with_contents: withContents }) {
  if (!applies("#rejects", rows.length)) return;
  const columns = [
    anyHas(rows, "id") ? eventColumn(rows) : ["Where", (row) => row.where, "text origin"],
    ["Reason", (row) => withRemark(words(row.reason), withContents && row.detail), "text whole"],
    contentColumn(rows),
  ];
  const reading = sentences("Records that could not be used, newest first.", !withContents && LEFT_OUT);
  showTable("#rejects", rows, columns, { first: 5, reading });
}

// A report has no server, so its links point into itself.
function embedDownloads(downloads) {
  for (const [name, text] of Object.entries(downloads)) {
    select(`a[download="${name}"]`).href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  }
}

for (const button of document.querySelectorAll(".pause")) {
  button.addEventListener("click", () => {
    const isPaused = button.ariaPressed !== "true";
    button.ariaPressed = isPaused;
    button.textContent = isPaused ? "Paused" : "Pause";
  });
}
