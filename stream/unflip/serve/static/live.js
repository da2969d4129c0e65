// Keeps the dashboard up to date. The report has its figures in place of this file.
"use strict";

const POLL_MS = 1000;
const TIMEOUT_MS = 10_000;
const MAX_POINTS = 900; // past this, start again from the server's thinned history

async function fetchUpdate(lastPoint) {
  const query = lastPoint ? `?after=${lastPoint.time}` : "";
  const response = await fetch(`api/dashboard${query}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

// Asks only for the points that the page lacks, unless the job has restarted since.
async function nextView(last) {
  const kept = last && last.points.length < MAX_POINTS ? last.points : [];
  const update = await fetchUpdate(kept.at(-1));
  if (kept.length && update.process !== last.process) return nextView(null);
  return { ...update, points: [...kept, ...update.points], live: true };
}

function showSilence(error) {
  const text = `unflip does not answer (${error.message}). These are its last figures.`;
  const advice = "Check that the process runs, and that you can reach it.";
  showVerdict({ level: "bad", title: "Not answering", findings: [{ severity: "bad", text, advice }] });
}

async function poll() {
  try {
    if (!shown || !document.hidden) await nextView(shown).then(show, showSilence);
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

poll();
