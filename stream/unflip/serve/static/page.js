// The whole page from one view: { status, points, live, now }.
"use strict";

let shown = null;

function show(view) {
  shown = view;
  const { status } = view;
  const job = [status.health.source, isMultilabel(status) ? "multi-label" : status.task, `${status.learner} learner`];
  const taken = new Date(status.time * 1000);
  fill("#job", job.filter(Boolean).join(" · "));
  fill("#updated", view.live ? `Updated ${taken.toLocaleTimeString()}` : `Report of ${taken.toLocaleString()}`);
  showVerdict(view);
  showPanels(view);
  showCharts(view);
}

function showReport({ status, points }) {
  show({ status, points, live: false, now: status.time });
}

const redraw = () => shown && showCharts(shown);
select("#metric").addEventListener("change", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
