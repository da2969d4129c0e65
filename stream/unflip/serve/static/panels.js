// The tiles and tables: everything that shows the latest figures and not their history.
"use strict";

function showPanels(view) {
  const { status } = view;
  const noise = isMultilabel(status) ? labelNoiseTiles(status) : rateTiles(status);
  fill("#tiles", qualityTile(status), ...noise, ...flowTiles(view));
  showMetrics(status);
  showDirtyLabels(status);
  showSuspects(status);
  showRejects(status);
  showCounts(status);
}

function tile(name, value, remark = "") {
  const parts = [element("dt", "", name), element("dd", "value", value), element("dd", "muted", remark)];
  return element("div", "tile", ...parts);
}

function qualityTile(status) {
  const metric = mainMetric(status);
  const name = METRICS[metric].name.toLowerCase();
  const recent = status.window;
  const basis = mainBasis(status);
  const interval = recent?.intervals?.[metric];
  const remark = interval ? `${basis}, ${between(interval, percent)}` : basis;
  return tile(`Recent ${name}`, percent(recent?.metrics?.[basis]?.[metric]), remark);
}

function rateTiles({ noise }) {
  function rateTile(name, rate) {
    if (noise?.[rate] == null) return tile(name, UNKNOWN);
    if (noise.source === "given") return tile(name, percent(noise[rate]), "given");
    const standing = noise.identified ? noise.source : "not identified";
    return tile(name, percent(noise[rate]), `${standing}, ${between(noise[`${rate}_interval`], percent)}`);
  }
  return [rateTile("Positives flipped", "rho_pos"), rateTile("Negatives flipped", "rho_neg")];
}

function labelNoiseTiles(status) {
  return [
    tile("Label noise", percent(status.noise?.share), "of all label entries"),
    tile("Labels", count(status.label_count), "distinct so far"),
  ];
}

function flowTiles({ status, live, now }) {
  const { health } = status;
  const learned = tile("Learned", count(status.learned), `of ${count(status.events)} records`);
  if (!live) return [learned, tile("Rejected", count(status.rejected), "records")];
  const lag = totalLag(health);
  const saved = health.checkpoint_time;
  return [
    learned,
    tile("Records a second", count(health.events_per_second), lag == null ? "" : `lag ${count(lag)}`),
    saved == null ? tile("Last checkpoint", UNKNOWN, "none yet") : tile("Last checkpoint", duration(now - saved), "ago"),
  ];
}

// A column is [heading, the cell of a row, a class name].
function showTable(card, rows, columns, whenEmpty) {
  const headings = columns.map(([heading, , kind]) => element("th", kind, heading));
  const cells = (row) => columns.map(([, cell, kind]) => element("td", kind, cell(row)));
  const table = element(
    "table", "",
    element("thead", "", element("tr", "", ...headings)),
    element("tbody", "", ...rows.map((row) => element("tr", "", ...cells(row)))),
  );
  fill(`${card} .rows`, rows.length ? table : element("p", "empty", whenEmpty));
}

function bar(share, largest) {
  const filled = element("span", "");
  filled.style.width = `${largest > 0 ? (100 * share) / largest : 0}%`;
  return element("span", "meter", element("span", "bar", filled), percent(share));
}

function showMetrics({ metrics, intervals }) {
  const bases = ["observed", "estimated", "true", "test"].filter((basis) => metrics?.[basis]);
  const rows = Object.keys(METRICS).filter((metric) => bases.some((basis) => metrics[basis][metric] != null));
  function cell(basis, metric) {
    const value = figure(metric, metrics[basis][metric]);
    const interval = basis === "estimated" && intervals?.[metric];
    if (!interval) return value;
    return element("span", "", value, element("small", "", between(interval, (end) => figure(metric, end))));
  }
  const columns = bases.map((basis) => [words(basis), (metric) => cell(basis, metric), "number"]);
  showTable("#metrics", rows, [["", (metric) => METRICS[metric].name], ...columns], "No labels yet.");
}

function showDirtyLabels(status) {
  select("#labels").hidden = !isMultilabel(status);
  const rows = status.dirty_labels.map(([name, figures]) => ({ name, ...figures }));
  const columns = [
    ["Label", (row) => row.name, "text"],
    ["Entries found noisy", (row) => bar(row.noise, rows[0].noise)],
    ["Positives", (row) => count(row.positives), "number"],
    ["Observed F1", (row) => percent(row.observed?.f1), "number"],
  ];
  if (rows.some((row) => row.true)) columns.push(["True F1", (row) => percent(row.true?.f1), "number"]);
  showTable("#labels", rows, columns, "No labels yet.");
}

function showSuspects(status) {
  const rows = status.suspects ?? [];
  const columns = [["Event", (row) => count(row.event), "number"]];
  if (rows.some((row) => row.id != null)) columns.push(["Id", (row) => asText(row.id), "text"]);
  columns.push(["Label", (row) => asText(row.label), "text"]);
  if (isMultilabel(status)) {
    columns.push(
      ["Seen as", (row) => (Math.abs(row.seen) === 1 ? (row.seen > 0 ? "present" : "absent") : row.seen.toFixed(2)), "number"],
      ["Noise", (row) => row.noise.toFixed(2), "number"],
      ["Should be", (row) => (row.correction ? "present" : "absent")],
    );
  } else {
    columns.push(
      ["Correction", (row) => asText(row.correction), "text"],
      ["Chance it is wrong", (row) => bar(row.doubt, 1)],
    );
  }
  showTable("#suspects", rows, columns, "No suspect labels.");
}

function showRejects(status) {
  const columns = [
    ["Where", (row) => row.where, "text"],
    ["Reason", (row) => words(row.reason)],
    ["Detail", (row) => row.detail, "text"],
  ];
  showTable("#rejects", [...(status.recent_rejects ?? [])].reverse(), columns, "Nothing was rejected.");
}

function showCounts(status) {
  const occurred = (counts, prefix) =>
    Object.entries(counts ?? {})
      .filter(([, number]) => number > 0)
      .map(([key, number]) => tile(words(prefix + key), count(number)));
  const tiles = [
    tile("Read", count(status.events)),
    ...occurred(status.outcomes, ""),
    ...occurred(status.rejected_by_reason, "rejected: "),
    ...occurred(status.late_labels, "late labels: "),
    ...occurred({ audited: status.noise?.audits }, ""),
  ];
  fill("#counts dl", ...tiles);
}
