// The whole page from one view: { status, verdict, points, live, now }.
"use strict";

const POINTS_PER_SKIPPED_DRAW = 20;
const MOST_SKIPPED_DRAWS = 4;
const TASKS = { binary: "two classes", multiclass: "classes", multilabel: "label sets" };

let shown = null;
let drawsToSkip = 0;

function show(view) {
  shown = view;
  showHeader(view);
  showVerdict(view.verdict, view.status);
  showTiles(view);
  showPanels(view);
  showWeakSegments(view.status);
  showSegments(view.status);
  showReview(view);
  drawNowAndThen(view);
}

function showHeader({ status, live }) {
  const learner = status.learner === "outside" ? "an outside model" : `${status.learner} learner`;
  const trees = status.forest?.awake && status.forest.trees && ` with ${count(status.forest.trees)} trees`;
  const job = [status.health.source, TASKS[status.task], learner + (trees || ""), status.frozen && "frozen", status.passes > 1 && `${status.passes} passes`];
  fill("#name", status.name ?? "unflip");
  fill("#job", job.filter(Boolean).join(" · "));
  fill("#updated", live ? `Updated ${new Date(status.time * 1000).toLocaleTimeString([], { hourCycle: "h23" })}` : `Report of ${localTime(status.time)}`);
}

// Drawing is most of the page's work, and one more point hardly changes a long history.
function drawNowAndThen(view) {
  if (drawsToSkip-- > 0) return;
  drawsToSkip = Math.min(Math.floor(view.points.length / POINTS_PER_SKIPPED_DRAW), MOST_SKIPPED_DRAWS);
  redraw();
}

function redraw() {
  if (!shown) return;
  showCharts(shown);
  showTerms();
}

function showReport({ downloads, ...figures }) {
  embedDownloads(downloads);
  show({ ...figures, live: false, now: figures.status.time });
}

let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth === drawnWidth) return; // a phone changes its height as it scrolls
  drawnWidth = innerWidth;
  redraw();
});
select("#metric").addEventListener("change", redraw);
select("#axis").addEventListener("change", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
