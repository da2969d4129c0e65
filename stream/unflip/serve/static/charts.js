// What each chart shows, and the sentence under it on how to read it.
"use strict";

const COUNT_AXIS = { rangemode: "tozero", tickformat: "~s", hoverformat: ",.0f" };
const isOfQuality = (signal) => signal === "quality";

function showCharts(view) {
  const { status } = view;
  const [key, points] = [chosenAxis(view), firstPass(view)];
  const learning = courseOf(points.filter((point) => point.window?.events > 0), key, (point) => point.is_idle);
  const flow = courseOf(points, key);
  const along = (chart) => ({ ...chart, xaxis: AXES[key].xaxis, shapes: landmarks(view, key, chart.alarms) });
  // The small charts have no room to name the marks again.
  const small = (chart) => ({ ...chart, shapes: chart.shapes.map((shape) => ({ ...shape, showlegend: false })) });
  const charts = Object.entries({
    "#quality": along(qualityChart(status, learning)),
    "#noise": along(status.task === "binary" ? ratesChart(status, learning) : noiseChart(status, learning)),
    "#regret": small(along(regretChart(status, learning))),
    "#throughput": small(along(throughputChart(view, flow))),
    "#lag": small(along(lagChart(view, flow))),
    "#periods": periodsChart(status),
    "#delays": delaysChart(status),
    "#thresholds": thresholdsChart(status),
  });
  // All are shown or hidden first, since that sets the width of their neighbours.
  for (const [card, chart] of charts.filter(([card, { traces }]) => applies(card, traces.length))) draw(card, chart);
}

function qualityChart(status, course) {
  const names = status.metric_names;
  const metric = chosen("#metric", Object.entries(names).map(([key, { name }]) => [key, name]));
  const read = (basis) => (point) => point.window.metrics?.[basis]?.[metric];
  const estimated = line(course, "Estimated", read("estimated"), "blue");
  const traces = [
    ...band(course, (point) => point.window.intervals?.[metric], "blue"),
    ...estimated,
    ...line(course, "Observed", read("observed"), "orange"),
    ...line(course, "True", read("true"), "green", "dash"),
  ];
  return {
    traces,
    yaxis: names[metric].is_share ? shareAxis(traces, { fromZero: false }) : { hoverformat: ".3f" },
    alarms: (signal) => isOfQuality(signal),
    reading: sentences(
      `Over a window of the last ${count(status.window.events)} labels.`,
      estimated.length && "Estimated is corrected for wrong labels, and the band is its 95% interval.",
      "Observed only shows how well the model agrees with the labels as they arrived.",
      names[metric].lower_is_better && "Lower is better.",
    ),
  };
}

function ratesChart(status, course) {
  const traces = [
    ...band(course, (point) => point.noise.rho_pos_interval, "purple"),
    ...band(course, (point) => point.noise.rho_neg_interval, "teal"),
    ...line(course, "Positives flipped", (point) => point.noise.rho_pos, "purple"),
    ...line(course, "Negatives flipped", (point) => point.noise.rho_neg, "teal"),
  ];
  return {
    traces,
    yaxis: shareAxis(traces, { fromZero: true }),
    alarms: (signal) => !isOfQuality(signal),
    reading: sentences(
      "The share of each true class that arrives with the wrong label.",
      status.noise.source === "given"
        ? "These rates were given, and were not measured."
        : "Bands are 95% intervals. A step means that the labelling has changed.",
    ),
  };
}

function noiseChart(status, course) {
  const isTags = status.task === "multilabel";
  const traces = isTags
    ? [
      ...line(course, "Missing", ({ noise }) => noise.missing, "purple"),
      ...line(course, "Spurious", ({ noise }) => noise.spurious, "teal"),
      ...line(course, "All entries", ({ noise }) => noise.recent_share ?? noise.share, "muted", "dash"),
    ]
    : line(course, "Wrong", ({ noise }) => noise.rate, "purple");
  const what = isTags ? "recent tags that are missing or spurious, and of all label entries that look wrong" : "labels or votes that are wrong";
  return {
    traces,
    yaxis: shareAxis(traces, { fromZero: true }),
    alarms: (signal) => !isOfQuality(signal),
    reading: `The share of ${what}. A rise means that the labelling got worse.`,
  };
}

function regretChart(status, course) {
  const read = (kind) => (point) => point.regret?.[kind];
  const bound = line(course, "Bound", read("bound"), "muted", "dash");
  const loss = status.task === "multilabel" ? "Squared loss on the cleaned labels" : "Loss";
  return {
    traces: [
      ...bound,
      ...line(course, "Certificate", read("certificate"), "blue"),
      ...line(course, "Window", read("window"), "orange"),
      ...line(course, "Exact", read("exact"), "green"),
    ],
    yaxis: { ...COUNT_AXIS, hoverformat: ",.1f" },
    reading: sentences(
      `${loss} above that of the best fixed linear model. It should grow ever more slowly, unless the stream drifts.`,
      bound.length && "The certificate should stay under the bound.",
    ),
  };
}

function throughputChart({ live }, course) {
  return {
    traces: line(course, "Records a second", (point) => (live ? point.events_per_second : point.events_per_second || null), "blue"),
    yaxis: { ...COUNT_AXIS, autorangeoptions: { include: 5 } },
    reading: live
      ? "With no lag, this is the pace of the source and not the learner's limit."
      : "Measuring for these charts slows a replay, most of all at its start.",
  };
}

function lagChart({ live }, course) {
  return {
    traces: live ? line(course, "Records behind", (point) => point.lag, "orange") : [],
    yaxis: { ...COUNT_AXIS, autorangeoptions: { include: 5 } }, // or it has ticks in thousandths
    reading: "Records in the source that are not yet read. If it keeps growing, the learner cannot keep up.",
  };
}

function periodsChart({ periods, headlines, metric_names: names }) {
  const rows = periods?.rows ?? [];
  const course = { x: rows.map((row) => asDate(row.start)), rows };
  const measured = (metric) => rows.some((row) => row.observed?.[metric] != null);
  const leading = headlines.map(({ metric }) => metric).filter(measured);
  const metrics = leading.length ? leading : ["accuracy", "precision", "recall"].filter(measured).slice(0, 2);
  const isEstimated = anyHas(rows, "estimated");
  const traces = metrics.flatMap((metric, index) => {
    const [name, tint] = [names[metric]?.name ?? words(metric), ["orange", "teal"][index]];
    return [
      ...band(course, (row) => row.intervals?.[metric], tint),
      ...line(course, `Estimated ${name.toLowerCase()}`, (row) => row.estimated?.[metric], tint),
      ...line(course, name, (row) => row.observed?.[metric], tint, isEstimated ? "dot" : "solid"),
      ...line(course, `True ${name.toLowerCase()}`, (row) => row.true?.[metric], tint, "dash"),
    ];
  });
  fill("#periods h2", `Quality by ${periods?.unit}`);
  return {
    traces: rows.length > 1 ? traces : [],
    xaxis: { type: "date", hoverformat: "%b %-d %Y" },
    yaxis: shareAxis(traces, { fromZero: false }),
    reading: sentences(
      "By each event's own time, in UTC.",
      isEstimated && "Solid lines are estimates, shaded with their 95% intervals.",
      `${isEstimated ? "Dotted" : "Solid"} lines are observed, so wrong labels count against the model. The latest periods may still lack labels.`,
    ),
  };
}

function delaysChart({ delays }) {
  const rows = delays?.p99 ? delays.curve : [];
  const units = delays?.unit === "seconds" ? [["days", 86400], ["hours", 3600], ["minutes", 60]] : [];
  const [unit, size] = units.find(([, seconds]) => delays.p99 >= 2 * seconds) ?? [delays?.unit, 1];
  return {
    traces: line({ x: rows.map(([age]) => age / size), rows }, "Reported by then", ([, share]) => share, "blue"),
    shapes: marks("The wait ends", delays?.wait == null ? [] : [delays.wait / size], "text"),
    xaxis: { type: "linear", rangemode: "tozero", hoverformat: ",.1f", ...titled(`${unit} after the event`) },
    yaxis: { tickformat: ".0%", hoverformat: ".0%", range: [0, 1.01] },
    reading: `From ${count(delays?.reports)} reports, with allowance for those still to come. If the line is still steep where the wait ends, raise --max-wait.`,
  };
}

function thresholdsChart({ thresholds, decision, window }) {
  const rows = thresholds ?? [];
  const course = { x: rows.map((row) => row.threshold), rows };
  const isEstimated = anyHas(rows, "intervals");
  const read = (key) => (row) => (isEstimated || key === "flagged" ? row[key] : row.observed?.[key]);
  const cell = (key) => (row) => withRemark(percent(read(key)(row)), row.intervals?.[key] && between(row.intervals[key], percent));
  const share = (key) => [words(key), cell(key), "number"];
  const inUse = decision?.in_use ?? decision?.threshold;
  const columns = [["Threshold", (row) => String(row.threshold)], ...["flagged", "precision", "recall"].map(share)];
  showTable("#thresholds", rows, columns, { first: Infinity });
  return {
    traces: [
      ...band(course, (row) => row.intervals?.precision, "blue"),
      ...band(course, (row) => row.intervals?.recall, "green"),
      ...line(course, "Precision", read("precision"), "blue"),
      ...line(course, "Recall", read("recall"), "green"),
      ...line(course, "Flagged", (row) => row.flagged, "muted", "dash"),
    ],
    shapes: marks("In use", inUse == null ? [] : [inUse], "text"),
    xaxis: { type: "linear", range: [0, 1], ...titled("threshold") },
    yaxis: { tickformat: ".0%", hoverformat: ".1%", range: [0, 1.01] },
    reading: sentences(
      `What flagging every event above a probability would have given on the last ${count(window.events)} labels,`,
      isEstimated ? `corrected with the ${window.basis}.` : "against those labels as they arrived.",
      inUse != null && `The threshold in use is ${Number(inUse.toPrecision(3))}.`,
      decision?.flag_share ? `It flags ${percent(decision.flag_share)} of events.` : "Set one with --threshold, or a budget with --flag-share.",
    ),
  };
}
