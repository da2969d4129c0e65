// How a history is drawn with Plotly. Plotly reads some HTML in names and labels, so no text
// from the user's data may come here.
"use strict";

const POINTS_WITH_MARKERS = 12;
const PIXELS_PER_TICK = 90;
const PIXELS_PER_GRID_LINE = 35;

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// A live job is charted over local time, a replay over events.
function positions({ points, live }) {
  if (!live) return points.map((point) => point.events);
  const offset = new Date().getTimezoneOffset() * 60;
  return points.map((point) => new Date((point.time - offset) * 1000).toISOString().slice(0, -1));
}

// The traces of one line: none if the figure was never known.
function line(view, name, read, colourName, dash = "solid") {
  const y = view.points.map((point) => read(point) ?? null);
  const known = y.filter((value) => value != null).length;
  if (known === 0) return [];
  const mode = known <= POINTS_WITH_MARKERS ? "lines+markers" : "lines";
  return [{ name, y, mode, line: { color: colour(colourName), width: 2, dash } }];
}

// The traces of a shaded interval. Plotly fills between a trace and the one before it.
function band(view, read, colourName) {
  const intervals = view.points.map(read);
  if (!intervals.some((interval) => interval && interval[0] < interval[1])) return [];
  const edge = (end) => ({
    y: intervals.map((interval) => interval?.[end] ?? null),
    mode: "lines",
    line: { width: 0 },
    connectgaps: true,
    showlegend: false,
    hoverinfo: "skip",
  });
  return [edge(0), { ...edge(1), fill: "tonexty", fillcolor: `${colour(colourName)}26` }];
}

// A vertical mark at the first point of the history that follows each alarm.
function alarmMarks(view, x, signals) {
  const alarms = (view.status.drift?.alarms ?? []).filter((alarm) => signals.includes(alarm.signal));
  const following = alarms.map((alarm) => view.points.findIndex((point) => point.learned >= alarm.learned));
  return [...new Set(following)]
    .filter((index) => index >= 0)
    .map((index, order) => ({
      type: "line",
      name: "Drift alarm",
      showlegend: order === 0,
      x0: x[index],
      x1: x[index],
      yref: "paper",
      y0: 0,
      y1: 1,
      line: { color: colour("bad"), width: 1.5, dash: "dot" },
    }));
}

// The first intervals of a job are very wide. Only the lines and the latest intervals set the scale.
function shareAxis(traces, { fromZero }) {
  const values = traces.flatMap(({ name, y }) => (name ? y : y.slice(-1))).filter((value) => value != null);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = Math.max((high - low) / 6, 0.02);
  const autorangeoptions = {
    minallowed: fromZero ? 0 : Math.max(low - margin, 0),
    maxallowed: Math.min(high + margin, 1) + 0.002, // so that a line at 100% is drawn whole
  };
  return { tickformat: ".3~%", hoverformat: ".1%", autorangeoptions };
}

function plot(card, view, { traces, reading, whenEmpty, yaxis, signals = [] }) {
  const chart = select(`${card} .chart`);
  fill(`${card} .reading`, reading);
  chart.dataset.message = traces.length ? "" : whenEmpty;
  if (traces.length === 0) {
    Plotly.purge(chart);
    return;
  }
  const x = positions(view);
  const axis = { gridcolor: colour("line"), linecolor: colour("line"), zeroline: false, automargin: true };
  const along = view.live
    ? { type: "date", hoverformat: "%b %-d, %H:%M:%S" }
    : { title: { text: "records read", font: { size: 12 }, standoff: 4 } };
  const layout = {
    xaxis: { ...axis, ...along, showgrid: false, nticks: Math.floor(chart.clientWidth / PIXELS_PER_TICK), tickangle: 0 },
    yaxis: { ...axis, nticks: Math.floor(chart.clientHeight / PIXELS_PER_GRID_LINE), ...yaxis },
    shapes: alarmMarks(view, x, signals),
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    showlegend: true,
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("card") },
    margin: { l: 48, r: 16, t: 28, b: 28 },
    font: { family: getComputedStyle(chart).fontFamily, size: 12, color: colour("muted") },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    uirevision: select("#metric").value, // keeps a reader's zoom through updates
  };
  const data = traces.map((trace) => ({ ...trace, x, type: "scatter" }));
  Plotly.react(chart, data, layout, { responsive: true, displayModeBar: false });
}
