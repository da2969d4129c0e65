// What each chart shows, and the sentence under it on how to read it.
"use strict";

const COUNT_AXIS = { rangemode: "tozero", tickformat: "~s", hoverformat: ",.0f" };

function showCharts(view) {
  select("#lag").hidden = !view.live;
  select("#throughput").classList.toggle("full", !view.live);
  const learning = { ...view, points: view.points.filter((point) => point.learned > 0) };
  plot("#quality", learning, qualityChart(learning));
  plot("#noise", learning, isMultilabel(view.status) ? labelNoiseChart(learning) : ratesChart(learning));
  plot("#regret", learning, regretChart(learning));
  plot("#throughput", view, throughputChart(view));
  if (view.live) plot("#lag", view, lagChart(view));
}

function chosenMetric(status) {
  const menu = select("#metric");
  const measured = Object.keys(METRICS).filter((metric) => metric in (status.metrics?.observed ?? {}));
  const offered = measured.length ? measured : [mainMetric(status)];
  if (offered.join() !== [...menu.options].map((option) => option.value).join()) {
    menu.replaceChildren(...offered.map((metric) => new Option(METRICS[metric].name, metric)));
  }
  return menu.value;
}

function qualityChart(view) {
  const metric = chosenMetric(view.status);
  const read = (basis) => (point) => point.window?.metrics?.[basis]?.[metric];
  const truth = line(view, "True", read("true"), "green", "dash");
  const sentences = [
    isMultilabel(view.status)
      ? "Observed is measured against the labels as they arrived, so wrong labels count against the model."
      : "Estimated is corrected for wrong labels, and the band is its 95% interval. " +
        "Observed only shows how often the model agrees with the noisy labels.",
    truth.length && "True is measured against the true labels.",
    METRICS[metric].lowerIsBetter && "Lower is better.",
  ];
  const traces = [
    ...band(view, (point) => point.window?.intervals?.[metric], "blue"),
    ...line(view, "Estimated", read("estimated"), "blue"),
    ...line(view, "Observed", read("observed"), "orange"),
    ...truth,
  ];
  return {
    traces,
    yaxis: METRICS[metric].share ? shareAxis(traces, { fromZero: false }) : { hoverformat: ".3f" },
    signals: ["quality"],
    reading: sentences.filter(Boolean).join(" "),
    whenEmpty: "No labels yet.",
  };
}

function ratesChart(view) {
  const given = view.status.noise?.source === "given";
  const traces = [
    ...band(view, (point) => point.noise?.rho_pos_interval, "purple"),
    ...band(view, (point) => point.noise?.rho_neg_interval, "teal"),
    ...line(view, "Positives flipped", (point) => point.noise?.rho_pos, "purple"),
    ...line(view, "Negatives flipped", (point) => point.noise?.rho_neg, "teal"),
  ];
  return {
    traces,
    yaxis: shareAxis(traces, { fromZero: true }),
    signals: ["rho_pos", "rho_neg"],
    reading:
      "The share of each true class that arrives with the wrong label. " +
      (given
        ? "These rates were given, and the estimated quality is only as right as they are."
        : "Bands are 95% intervals. A step means that the labelling has changed."),
    whenEmpty: "No labels yet.",
  };
}

function labelNoiseChart(view) {
  const traces = line(view, "Entries found noisy", (point) => point.noise?.share, "purple");
  return {
    traces,
    yaxis: shareAxis(traces, { fromZero: true }),
    reading: "The share of label entries that the model takes for noise. A rise means that the tagging got worse.",
    whenEmpty: "No labels yet.",
  };
}

function regretChart(view) {
  const read = (kind) => (point) => point.regret?.[kind];
  const bound = line(view, "Bound", read("bound"), "muted", "dash");
  const loss = isMultilabel(view.status) ? "Squared loss on the cleaned labels" : "Loss";
  return {
    traces: [
      ...bound,
      ...line(view, "Certificate", read("certificate"), "blue"),
      ...line(view, "Recent window", read("window"), "orange"),
      ...line(view, "Exact", read("exact"), "green"),
    ],
    yaxis: { ...COUNT_AXIS, hoverformat: ",.1f" },
    reading:
      `${loss} above that of the best fixed model. It should grow ever more slowly, unless the stream drifts. ` +
      (bound.length ? "The certificate should stay under the bound." : "No bound is proven for these settings."),
    whenEmpty: "No regret figures yet.",
  };
}

function throughputChart(view) {
  return {
    traces: line(view, "Records a second", (point) => point.events_per_second, "blue"),
    yaxis: COUNT_AXIS,
    reading: view.live
      ? "Records read a second. With no lag, this is the pace of the source and not the learner's limit."
      : "Records read a second. Measuring for these charts slows a replay, most of all at its start.",
    whenEmpty: "No throughput measured yet.",
  };
}

function lagChart(view) {
  return {
    traces: line(view, "Records behind", (point) => point.lag, "orange"),
    yaxis: { ...COUNT_AXIS, autorangeoptions: { include: 5 } }, // or it has ticks in thousandths
    reading: "Records in the source that are not yet read. If it keeps growing, the learner cannot keep up.",
    whenEmpty: "This source has reported no lag.",
  };
}
