// The first screen: is it working, how good is it, and what should I do? The verdict is unflip's own.
"use strict";

// Warnings that only repeat a finding.
const SAID_BY = { not_identified: /^The data does not identify/, refuted: /^The true accuracy lies/ };

function showVerdict({ level, title, findings }, warnings = []) {
  const reasons = findings.filter((finding) => finding.severity !== "note");
  select("#verdict").className = level;
  document.title = `${title} · ${select("#name").textContent}`;
  fill("#verdict-title", title);
  fill("#findings", ...reasons.map((reason) => element("li", "", reason.text)));
  const steps = [
    ...findings.map(({ severity, text, advice }) => (severity === "note" ? `${text} ${advice}` : advice)),
    ...warnings.filter((warning) => !findings.some(({ name }) => SAID_BY[name]?.test(warning))),
  ];
  applies("#advice", steps.length || level === "good");
  fill("#advice ol", ...(steps.length ? steps : ["Nothing, for now."]).map((step) => element("li", "", ...withOptions(step))));
}

function showTiles(view) {
  const { status } = view;
  fill("#tiles", ...status.headlines.map((headline) => qualityTile(view, headline)), ...noiseTiles(status), ...flowTiles(view));
  fill("#foundation", status.foundation ?? "");
}

function tile(name, value, ...remarks) {
  const lines = remarks.filter(Boolean).map((remark) => element("dd", "muted", remark));
  return element("div", "tile", element("dt", "", name), element("dd", "value", value), ...lines);
}

function qualityTile({ status, live }, { metric, basis, value, interval, trivial }) {
  const { name } = status.metric_names[metric];
  const made = tile(
    live ? `Recent ${name.toLowerCase()}` : name,
    percent(value),
    value != null && (interval ? `${basis}, ${between(interval, percent)}` : basis),
    trivial != null && `a trivial guess: ${percent(trivial)}`,
  );
  made.classList.add("lead");
  return made;
}

function noiseTiles({ task, noise, labels, labellers, classes }) {
  function rateTile(name, rate) {
    if (noise[rate] == null) return tile(name, UNKNOWN);
    if (noise.source === "given") return tile(name, percent(noise[rate]), "given");
    const interval = between(noise[`${rate}_interval`], percent);
    if (!noise.identified) return tile(name, UNKNOWN, "not identified", interval);
    return tile(name, percent(noise[rate]), `${noise.source}, ${interval}`);
  }
  if (task === "binary") return [rateTile("Positives flipped", "rho_pos"), rateTile("Negatives flipped", "rho_neg")];
  if (task === "multilabel") {
    return [
      tile("Tags missing", percent(noise.missing), "estimated, lately"),
      tile("Tags spurious", percent(noise.spurious), "estimated, lately"),
      tile("Tags", count(labels.count), "distinct so far"),
    ];
  }
  return [
    tile(labellers.count ? "Wrong votes" : "Wrong labels", percent(noise.rate), noise.source !== "none" && noise.source),
    tile("Classes", count(classes.count), labellers.count && `from ${count(labellers.count)} labellers`),
  ];
}

function flowTiles({ status, live, now }) {
  const { health } = status;
  const once = (number) => count(perPass(status, number));
  const learned = tile(isLearning(status) ? "Learned" : "Labelled", once(status.learned), `of ${once(status.events)} records`);
  if (!live) return status.rejected ? [learned, tile("Rejected", once(status.rejected), "records")] : [learned];
  const lags = Object.values(health.lag);
  const saved = health.checkpoint_time;
  return [
    learned,
    tile(
      "Records a second",
      count(health.events_per_second),
      lags.length && `lag ${count(lags.reduce((sum, lag) => sum + lag))}`,
      saved == null ? "no checkpoint yet" : `checkpoint ${duration(now - saved)} ago`,
    ),
  ];
}

const isLearning = (status) => !status.frozen && status.learner !== "outside";
