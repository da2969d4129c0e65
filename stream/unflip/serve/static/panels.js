// The tables of the latest figures.
"use strict";

function showPanels(view) {
  const { status } = view;
  for (const showPanel of [showMetrics, showMatrix, showClasses, showConfidences, showLabellers, showTags, showFeatures, showCounts]) {
    showPanel(status);
  }
  showTimeline(view);
}

const firstOf = ({ count: all, rows }, what) => all > rows.length && `These are ${rows.length} of ${count(all)} ${what}.`;

function showMetrics(status) {
  const { metrics, intervals, bases, metric_names: names } = status;
  if (!applies("#metrics", bases.length)) return;
  const rows = Object.keys(names).filter((metric) => bases.some((basis) => metrics[basis][metric] != null));
  function cell(basis, metric) {
    const format = formatOf(status, metric);
    const interval = basis === "estimated" && intervals?.[metric];
    return withRemark(format(metrics[basis][metric]), interval && between(interval, format));
  }
  const columns = bases.map((basis) => [basis === "if_random" ? "If errors are random" : words(basis), (metric) => cell(basis, metric), "number"]);
  const { inferred } = status;
  const reading = sentences(
    "Each figure uses the prediction made before the label was seen.",
    bases.includes("if_random") && "Nothing shows that the errors are random. If they follow the features, that column is far off.",
    status.passes > 1 && "They come from the first pass.",
    inferred?.accuracy != null && `The inferred labels are ${percent(inferred.accuracy)} right.`,
  );
  showTable("#metrics", rows, [["", (metric) => names[metric].name], ...columns], { first: Infinity, reading });
}

// A table and not a chart, since the names of classes are the user's text.
function showMatrix({ noise, classes }) {
  if (!applies("#matrix", noise.matrix)) return;
  const { classes: names, rows } = noise.matrix;
  const worst = Math.max(0.1, ...rows.flatMap((row, index) => row.filter((_, seen) => seen !== index)));
  function heading(name) {
    const made = element("th", "", element("span", "", name));
    made.title = name;
    return made;
  }
  function cell(share, truth, seen) {
    const made = element("td", truth === seen ? "kept" : "moved", rows[truth].every((it) => it == null) ? UNKNOWN : share >= 0.005 ? (100 * share).toFixed(0) : "");
    made.style.setProperty("--heat", `${Math.round((55 * share) / (truth === seen ? 1 : worst))}%`);
    made.title = `${percent(share)} of true ${names[truth]} arrive as ${names[seen]}`;
    return made;
  }
  const line = (row, truth) => element("tr", "", heading(names[truth]), ...row.map((share, seen) => cell(share, truth, seen)));
  const head = element("thead", "", element("tr", "", element("th", "", "true\u00a0↓ seen\u00a0→"), ...names.map(heading)));
  const isCrowded = names.length * Math.max(...names.map((name) => name.length)) > 30;
  fill("#matrix .rows", element("table", isCrowded ? "heat crowded" : "heat", head, element("tbody", "", ...rows.map(line))));
  fill("#matrix .reading", sentences(
    `Each row is a true class, and shows which labels it arrives with, in percent (${noise.source}). Orange cells are errors.`,
    rows.some((row) => row.every((it) => it == null)) && "Dashes mean that too few audits have found that class.",
    firstOf({ count: classes.count, rows }, "classes"),
  ));
}

function showClasses({ classes }) {
  if (!applies("#classes", classes.count)) return;
  const { rows } = classes;
  const basis = anyHas(rows, "estimated") ? "estimated" : "observed";
  const cell = (metric) => (row) => withRemark(percent(row[basis]?.[metric]), row.true && `true ${percent(row.true[metric])}`);
  const columns = [
    ["Class", (row) => row.name, "text"],
    ["Labels", (row) => count(row.labels), "number"],
    ["Precision", cell("precision"), "number"],
    ["Recall", cell("recall"), "number"],
  ];
  const reading = sentences(`${words(basis)}, over the whole stream. The commonest come first.`, firstOf(classes, "classes"));
  showTable("#classes", rows, columns, { reading });
}

function showConfidences({ by_confidence: scopes, window: recent, learned }) {
  const rows = (scopes?.stream ?? []).filter((row) => row.decided);
  if (!applies("#confidences", rows.length)) return;
  const lately = (row) => scopes.window.find((it) => it.confidence === row.confidence)?.decided;
  const columns = [
    ["Confidence", (row) => (row.confidence ? `${Math.round(100 * row.confidence)}% or more` : "Any"), "text"],
    ["Decided", (row) => withRemark(percent(row.decided), recent.events < learned && `${percent(lately(row))} lately`), "number"],
    anyHas(rows, "observed") && ["Agreement with the labels", (row) => percent(row.observed), "number"],
    anyHas(rows, "estimated") && ["Estimated accuracy", (row) => withRemark(percent(row.estimated), row.interval && between(row.interval, percent)), "number"],
    anyHas(rows, "true") && ["True", (row) => percent(row.true), "number"],
  ];
  const reading = sentences(
    "The share of labelled events that the model is at least this sure of, and how it does on those, over the whole stream.",
    anyHas(rows, "estimated") ? rows.some((row) => row.estimated == null) && "A dash means too few audits or events." : "Agreement is not accuracy: that takes audits.",
  );
  showTable("#confidences", rows, columns, { reading });
}

function showLabellers({ labellers }) {
  if (!applies("#labellers", labellers.count)) return;
  const flags = (row) => [row.flag, row.worse && "getting worse"].filter(Boolean).map((flag) => element("span", "flag", flag));
  const mistake = ({ confusion: often }) => (often ? `${often.true} as ${often.seen}, ${percent(often.share)}` : UNKNOWN);
  const { rows } = labellers;
  const [isAudited, hasPeers] = ["accuracy", "agreement"].map((key) => anyHas(rows, key));
  const columns = [
    ["Labeller", (row) => element("span", "", row.name, ...flags(row)), "text whole"],
    isAudited && ["Accuracy", (row) => bar(row.accuracy), "gauge"],
    isAudited && ["95% interval", (row) => between(row.interval, percent), "number"],
    hasPeers && ["Agrees with others", (row) => bar(row.agreement), "gauge"],
    hasPeers && ["Lately", (row) => percent(row.recent_agreement), "number"],
    ["Votes", (row) => count(row.votes), "number"],
    isAudited && ["Commonest mistake", mistake, "text"],
  ];
  const reading = sentences(
    isAudited && "Accuracy rests on ten or more audits of a labeller's votes. The flagged come first, then the least accurate.",
    !isAudited && "Nobody's accuracy is known: that takes ten audits of their votes.",
    !isAudited && hasPeers && "The flagged come first, then those who agree least.",
    hasPeers && "Agreement is not accuracy: labellers can be wrong together, and the best may disagree with the rest.",
    firstOf(labellers, "labellers"),
  );
  showTable("#labellers", rows, columns, { reading });
}

function showTags({ labels, noise }) {
  if (!applies("#labels", labels.count)) return;
  const { rows } = labels;
  const f1 = (basis) => anyHas(rows, basis) && [`${words(basis)} F1`, (row) => percent(row[basis]?.f1), "number"];
  const columns = [
    ["Tag", (row) => row.name, "text whole"],
    ...(noise.source ? ["missing", "spurious"] : []).flatMap((error) => [
      [words(error), (row) => bar(row[error]), "gauge"],
      anyHas(rows, `${error}_interval`) && ["Interval", (row) => between(row[`${error}_interval`], percent), "number"],
    ]),
    ["Seen on", (row) => count(row.positives), "number"],
    ...["observed", "estimated", "true"].map(f1),
  ];
  const reading = sentences(
    !noise.source && "Without audits, no tag can be judged: a tag that is often wrong looks like one that is hard to predict.",
    noise.source && "Missing is the share of events that should have the tag and lack it. Spurious is the share of its uses that are wrong.",
    noise.source === "audited" && "A dash means that too few audits have the tag.",
    noise.source === "estimated" && "A dash means that the tag cannot be judged without audits, and may be the dirtiest of all.",
    firstOf(labels, "tags"),
  );
  showTable("#labels", rows, columns, { reading });
}

function showFeatures({ features }) {
  const rows = features.strongest ?? [];
  if (!applies("#features", rows.length)) return;
  const largest = Math.max(...rows.map((row) => Math.abs(row.importance)));
  showTable("#features", rows, [
    ["Feature", (row) => row.feature, "text"],
    ["Importance", (row) => bar(row.importance, largest), "gauge"],
  ]);
}

function showTimeline({ status, live }) {
  if (!applies("#timeline", status.timeline.some((entry) => entry.kind !== "start"))) return;
  function when({ time, event_time: eventTime, events, learned }) {
    const counted = learned == null ? `record ${count(events)}` : `label ${count(learned)}`;
    const dated = live && time != null ? localTime(time) : eventTime != null && utcTime(eventTime);
    return dated ? withRemark(dated, counted) : capitalised(counted);
  }
  const what = (entry) => element("span", `mark ${entry.kind}`, entry.text);
  showTable("#timeline", status.timeline, [["When", when], ["What", what, "text"]], { first: 6 });
}

function showCounts(status) {
  const { audits, clock, label_buffer: buffer } = status;
  const only = (source, ...keys) => Object.fromEntries(keys.map((key) => [key, source?.[key]]));
  function group(name, counts, scale = (number) => perPass(status, number)) {
    const entry = ([key, number]) => element("span", "", element("strong", "", count(scale(number))), ` ${key.replaceAll("_", " ")}`);
    const entries = Object.entries(counts ?? {}).filter(([, number]) => number > 0).map(entry);
    return entries.length ? [element("dt", "", name), element("dd", "", ...entries)] : [];
  }
  const groups = [
    ...group("Records", { read: status.events, ...status.outcomes }),
    ...group("Rejected", status.rejected_by_reason),
    ...group("Damage", { with_stray_bytes: status.undecodable, gaps_in_the_source: status.gaps }),
    ...group("Late labels", { ...status.late_labels, evicted: buffer?.evicted }),
    ...group("Times", only(clock, "out_of_order", "missing", "far_ahead")),
    ...group("Audits", only(audits, "used", "pending", "waiting", "expired", "unmatched", "repeated", "forgotten", "corrections"), Number),
  ];
  applies("#counts", groups.length);
  fill("#counts dl", ...groups);
  fill("#counts .reading", status.passes > 1 ? `The log was read ${status.passes} times. These are the counts of one pass.` : "");
}
