// Is the model healthy? The answer at the top of the page, with its reasons.
"use strict";

const SILENT_SECONDS = 60;
const STALE_CHECKPOINT_SECONDS = 900;
const BACKLOG_SECONDS = 60;
const BACKLOG_EVENTS = 10_000;
const EVENTS_TO_JUDGE = 500;
const CHANCE_AUC = 0.55;
const QUALITY_DROP = 0.05;
const REJECTED_SHARE = 0.05;
const RECENT_SECONDS = 60;
const NO_LABEL_SECONDS = 3600;

const pointBefore = ({ status, points }, seconds) => points.findLast((point) => point.time <= status.time - seconds);

// Each check returns a sentence, or something false when all is well.
const FAULTS = [
  function disconnected({ status }) {
    return !status.health.connected && "The source is disconnected. Learning resumes when it is back.";
  },
  function rejecting({ status }) {
    return status.health.rejecting && "Nearly every recent record was rejected. See the rejects below.";
  },
  function silent({ status, live, now }) {
    const seconds = now - status.time;
    return live && seconds > SILENT_SECONDS && `The learner has not reported for ${duration(seconds)}.`;
  },
];

const CONCERNS = [
  function nearChance({ status }) {
    const auc = status.window?.metrics?.observed?.auc;
    return (
      status.window?.events >= EVENTS_TO_JUDGE && auc != null && auc < CHANCE_AUC &&
      `The model ranks recent labels little better than chance (observed AUC ${decimal(auc)}).`
    );
  },
  function qualityDropped({ status }) {
    const metric = mainMetric(status);
    const basis = mainBasis(status);
    const overall = status.metrics?.[basis]?.[metric];
    const recent = status.window?.metrics?.[basis]?.[metric];
    const atBest = status.window?.intervals?.[metric]?.[1] ?? recent;
    return (
      recent != null && recent < overall - QUALITY_DROP && atBest < overall &&
      `${METRICS[metric].name} has fallen to ${percent(recent)}, from ${percent(overall)} overall.`
    );
  },
  function drifting({ status }) {
    const active = Object.keys(SIGNALS).filter((signal) => status.drift?.active?.[signal]);
    return active.length && `Drift alarm: a recent change in ${active.map((s) => SIGNALS[s]).join(" and ")}.`;
  },
  function unidentified({ status }) {
    return (
      !isMultilabel(status) && status.noise?.identified === false && status.learned >= EVENTS_TO_JUDGE &&
      "The flip rates are not identified. An audit would settle them."
    );
  },
  function labelsStopped(view) {
    const { status, live } = view;
    const start = live && pointBefore(view, NO_LABEL_SECONDS);
    return (
      start && status.learned === start.learned && status.events - start.events >= EVENTS_TO_JUDGE &&
      `Records keep coming, but no label has been learned for over ${duration(NO_LABEL_SECONDS)}.`
    );
  },
  function manyRejects(view) {
    const { status, live } = view;
    const start = (live && pointBefore(view, RECENT_SECONDS)) || { events: 0, rejected: 0 };
    const share = (status.rejected - start.rejected) / (status.events - start.events);
    return (
      !status.health.rejecting && share > REJECTED_SHARE &&
      `${percent(share)} of ${live ? "recent" : "all"} records were rejected.`
    );
  },
  function behind({ status: { health }, live }) {
    const lag = totalLag(health);
    const tolerated = Math.max(BACKLOG_EVENTS, BACKLOG_SECONDS * health.events_per_second);
    return live && lag > tolerated && `The learner is ${count(lag)} records behind its source.`;
  },
  function lostOffsets({ status: { health } }) {
    return health.lost_offsets && `${count(health.lost_offsets)} offsets were deleted before they were read.`;
  },
  function unsaved({ status: { health }, points, live, now }) {
    if (!live || health.checkpoint_time == null) return false;
    const firstUnsaved = points.find(
      (point, i) => points[i - 1]?.time > health.checkpoint_time && point.events > points[i - 1].events,
    );
    return (
      now - firstUnsaved?.time > STALE_CHECKPOINT_SECONDS &&
      `The last checkpoint is ${duration(now - health.checkpoint_time)} old.`
    );
  },
];

function showVerdict(view) {
  const findings = (checks) => checks.map((check) => check(view)).filter(Boolean);
  const [faults, concerns] = [findings(FAULTS), findings(CONCERNS)];
  const reasons = [...faults, ...concerns];
  const notes = view.status.warnings ?? [];
  if (faults.length) setVerdict("bad", "Not learning", reasons, notes);
  else if (concerns.length) setVerdict("warn", "Needs attention", reasons, notes);
  else if (view.status.learned >= EVENTS_TO_JUDGE) setVerdict("good", "Healthy", [], notes);
  else setVerdict("waiting", tooEarly(view), [], notes);
}

function tooEarly({ status, live }) {
  if (status.learned > 0 || !live) return "Too few labels to judge";
  return status.events > 0 ? "Waiting for labels" : "Waiting for events";
}

function setVerdict(level, title, reasons, notes) {
  select("#verdict").className = level;
  document.title = `${title} · unflip`;
  fill("#verdict-title", title);
  fill(
    "#findings",
    ...reasons.map((reason) => element("li", "", reason)),
    ...notes.map((note) => element("li", "muted", note)),
  );
}
