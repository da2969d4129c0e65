// A job's history as the course of a chart: along the clock, the events' own time, or their count.
"use strict";

const asDate = (seconds) => new Date(seconds * 1000).toISOString().slice(0, -1);

const AXES = {
  time: {
    name: "by the clock",
    place: (seconds) => asDate(seconds - new Date(seconds * 1000).getTimezoneOffset() * 60),
    xaxis: { type: "date", hoverformat: "%b %-d, %H:%M:%S" },
  },
  event_time: {
    name: "by event time, UTC",
    place: asDate,
    xaxis: { type: "date", hoverformat: "%b %-d %Y, %H:%M" },
  },
  events: { name: "by records", place: (events) => events, xaxis: { type: "linear", ...titled("records read") } },
};

function chosenAxis({ points, live }) {
  const offered = [live && "time", anyHas(points, "event_time") && "event_time", "events"].filter(Boolean);
  return chosen("#axis", offered.map((key) => [key, AXES[key].name]));
}

// Later passes change no figure of quality, so the last point also closes the first pass.
function firstPass({ status, points }) {
  if (!(status.passes > 1)) return points;
  const end = perPass(status, status.events);
  const closing = { ...points.at(-1), events: end, regret: null, events_per_second: null };
  return [...points.filter((point) => point.events < end), closing];
}

// On the clock, the line breaks where the job was down, and also where `isGap` says so.
function courseOf(points, key, isGap = () => false) {
  const { place, xaxis } = AXES[key];
  const steps = points.filter((point) => point[key] != null && (key === "time" || !point.undone)).flatMap((point) => {
    const at = place(point[key]);
    if (key !== "time") return [[at, point]];
    return [...(point.after_gap ? [[at, null]] : []), [at, isGap(point) ? null : point]];
  });
  return { x: steps.map(([at]) => at), rows: steps.map(([, row]) => row), xaxis };
}

// The stretches of the clock that end in a point for which `test` holds.
function stretches(points, test) {
  const spans = [];
  points.forEach((point, index) => {
    if (!index || !test(point)) return;
    const from = points[index - 1].time;
    if (spans.at(-1)?.[1] === from) spans.at(-1)[1] = point.time;
    else spans.push([from, point.time]);
  });
  return spans.map((span) => span.map(AXES.time.place));
}

// `isShown` picks the signals whose alarms belong on a chart.
function landmarks({ status, points }, key, isShown = () => false) {
  const places = (test) => status.timeline.filter((entry) => entry[key] != null && test(entry)).map((entry) => AXES[key].place(entry[key]));
  return [
    ...marks("Alarm", places((entry) => entry.kind === "alarm" && isShown(entry.signal)), "bad"),
    ...marks("Settings", places((entry) => entry.kind === "settings"), "text"),
    ...marks("Rollback", places((entry) => entry.kind === "rollback"), "warn"),
    ...marks("Crash", places((entry) => entry.kind === "crash"), "muted"),
    ...shades("No records", key === "time" ? stretches(points, (point) => point.after_gap || point.is_idle) : []),
  ];
}
