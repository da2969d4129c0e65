// The first screen: is it working, how good is it, and what should I do? The verdict is unflip's own.
"use strict";

// A warning with the code of a finding would only repeat it.
function showVerdict({ level, title, findings }, { warnings = [], warning_codes: codes = [] } = {}) {
  const reasons = findings.filter((finding) => finding.severity !== "note");
  select("#verdict").className = level;
  document.title = `${title} · ${select("#name").textContent}`;
  fill("#verdict-title", title);
  fill("#findings", ...reasons.map((reason) => element("li", "", reason.text)));
  const steps = [
    ...findings.map(({ severity, text, advice }) => (severity === "note" ? `${text} ${advice}` : advice)),
    ...warnings.filter((_, index) => !findings.some(({ name }) => name === codes[index])),
  ];
  applies("#advice", steps.length || level === "good");
  fill("#advice ol", ...(steps.length ? steps : ["Nothing, for now."]).map((step) => element("li", "", ...withOptions(step))));
}

function showTiles(view) {
  const { status } = view;
  fill("#tiles", ...status.headlines.map(qualityTile), ...noiseTiles(status), ...flowTiles(view));
  fill("#foundation", status.foundation ?? "");
}

function tile(name, value, ...remarks) {
  const lines = remarks.filter(Boolean).map((remark) => element("dd", "muted", remark));
  return element("div", "tile", element("dt", "", name), element("dd", "value", value), ...lines);
}

function qualityTile({ title, is_recent: isRecent, value, interval, trivial }) {
  const made = tile(
    isRecent ? `${title}, lately` : title,
    percent(value),
    value != null && (interval ? between(interval, percent) : "not the true quality"),
    trivial != null && `a trivial guess: ${percent(trivial)}`,
  );
  made.classList.add("lead");
  return made;
}

function noiseTiles({ task, noise, labels, labellers, classes }) {
  function shareTile(name, key) {
    const ends = noise[`${key}_interval`];
    const interval = noise.source !== "given" && ends && between(ends, percent);
    if (noise[key] != null) return tile(name, percent(noise[key]), [noise.source, interval].filter(Boolean).join(", "));
    return tile(name, UNKNOWN, interval ? "not identified" : "needs audits", interval);
  }
  if (task === "binary") return [shareTile("Positives flipped", "rho_pos"), shareTile("Negatives flipped", "rho_neg")];
  if (task === "multilabel") {
    return [shareTile("Tags missing", "missing"), shareTile("Tags spurious", "spurious"), tile("Tags", count(labels.count), "distinct so far")];
  }
  return [
    shareTile(labellers.count ? "Wrong votes" : "Wrong labels", "rate"),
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
