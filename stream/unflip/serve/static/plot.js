// How a chart is drawn with Plotly. Plotly reads some HTML in names and labels, so no text
// from the user's data may come here.
"use strict";

const POINTS_WITH_MARKERS = 12;
const PIXELS_PER_TICK = 80;
const PIXELS_PER_GRID_LINE = 35;
const TOUCH = matchMedia("(pointer: coarse), (max-width: 560px)"); // there a swipe scrolls the page

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// A course is { x, rows, xaxis }: what a chart runs along. A row of null is a gap.
// The traces of one line: none if the figure was never known.
function line({ x, rows }, name, read, colourName, dash = "solid") {
  const y = rows.map((row) => (row && read(row)) ?? null);
  const known = y.filter((value) => value != null).length;
  if (known === 0) return [];
  const mode = known <= POINTS_WITH_MARKERS ? "lines+markers" : "lines";
  return [{ name, x, y, mode, line: { color: colour(colourName), width: 2, dash } }];
}

// The trace of a shaded interval: one closed outline for each stretch between gaps.
function band({ x, rows }, read, colourName) {
  const stretches = [[]];
  rows.forEach((row, index) => {
    const interval = row && read(row);
    if (interval) stretches.at(-1).push([x[index], ...interval]);
    else stretches.push([]);
  });
  const known = stretches.flat();
  if (!known.some(([, low, high]) => low < high)) return [];
  const outline = stretches.filter((stretch) => stretch.length).flatMap((stretch) => [
    ...stretch.map(([at, low]) => [at, low]),
    ...stretch.map(([at, , high]) => [at, high]).reverse(),
    [null, null],
  ]);
  return [{
    x: outline.map(([at]) => at),
    y: outline.map(([, value]) => value),
    meta: known.at(-1).slice(1),
    mode: "none",
    fill: "toself",
    fillcolor: `${colour(colourName)}26`,
    showlegend: false,
    hoverinfo: "skip",
  }];
}

const FULL_HEIGHT = { yref: "paper", y0: 0, y1: 1 };

// Upright lines, with one entry in the legend.
function marks(name, places, colourName) {
  const style = { color: colour(colourName), width: 1.5, dash: "dot" };
  return [...new Set(places)].map((at, order) => (
    { type: "line", name, showlegend: order === 0, x0: at, x1: at, ...FULL_HEIGHT, line: style }
  ));
}

function shades(name, spans) {
  const style = { fillcolor: `${colour("muted")}22`, line: { width: 0 }, layer: "below" };
  return spans.map(([x0, x1], order) => ({ type: "rect", name, showlegend: order === 0, x0, x1, ...FULL_HEIGHT, ...style }));
}

// The first intervals of a job are very wide. Only the lines and the latest intervals set the scale.
function shareAxis(traces, { fromZero }) {
  const values = traces.flatMap(({ meta, y }) => meta ?? y).filter((value) => value != null);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = Math.max((high - low) / 6, 0.02);
  const autorangeoptions = {
    minallowed: fromZero ? 0 : Math.max(low - margin, 0) - 0.002,
    maxallowed: Math.min(high + margin, 1) + 0.002, // so that a line at 100% is drawn whole
  };
  return { tickformat: ".3~%", hoverformat: ".1%", autorangeoptions };
}

const titled = (text) => ({ title: { text, font: { size: 12 }, standoff: 4 } });

function draw(card, { traces, shapes = [], xaxis, yaxis, reading }) {
  const chart = select(`${card} .chart`);
  showReading(card, reading);
  const axis = { gridcolor: colour("line"), linecolor: colour("line"), zeroline: false, automargin: true, fixedrange: TOUCH.matches };
  const layout = {
    width: chart.clientWidth,
    height: chart.clientHeight,
    xaxis: { ...axis, ...xaxis, showgrid: false, nticks: Math.floor(chart.clientWidth / PIXELS_PER_TICK), tickangle: 0 },
    yaxis: { ...axis, nticks: Math.floor(chart.clientHeight / PIXELS_PER_GRID_LINE), ...yaxis },
    shapes,
    dragmode: TOUCH.matches ? false : "zoom",
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal", bgcolor: "#00000000" },
    showlegend: true,
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("card") },
    margin: { l: 40, r: 16, t: 28, b: 28 },
    font: { family: getComputedStyle(chart).fontFamily, size: 12, color: colour("muted") },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    uirevision: select("#metric").value + select("#axis").value, // keeps a reader's zoom through updates
  };
  Plotly.react(chart, traces.map((trace) => ({ ...trace, type: "scatter" })), layout, { displayModeBar: false });
}
