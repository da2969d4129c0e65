// The whole page from one view: { status, points, live, now }.
"use strict";

const POINTS_PER_SKIPPED_DRAW = 20;
const MOST_SKIPPED_DRAWS = 4;

let shown = null;
let drawsToSkip = 0;

function show(view) {
  shown = view;
  const { status } = view;
  const job = [status.health.source, isMultilabel(status) ? "multi-label" : status.task, `${status.learner} learner`];
  const taken = new Date(status.time * 1000);
  fill("#job", job.filter(Boolean).join(" · "));
  fill("#updated", view.live ? `Updated ${taken.toLocaleTimeString()}` : `Report of ${taken.toLocaleString()}`);
  showVerdict(view);
  showPanels(view);
  drawNowAndThen(view);
}

// Drawing is most of the page's work, and one more point hardly changes a long history.
function drawNowAndThen(view) {
  if (drawsToSkip-- > 0) return;
  drawsToSkip = Math.min(Math.floor(view.points.length / POINTS_PER_SKIPPED_DRAW), MOST_SKIPPED_DRAWS);
  showCharts(view);
}

function showReport({ status, points }) {
  show({ status, points, live: false, now: status.time });
}

const redraw = () => shown && showCharts(shown);
select("#metric").addEventListener("change", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
