// The review page: one event at a time, answered by keyboard or by touch.
"use strict";

const LISTS = { audits: "Audits", suspects: "Suspects", disagreements: "Disagreements" };
const ABOUT = {
  audits: "Drawn by chance. What is its true label?",
  suspects: "Its label is in doubt. Your answer corrects it, and stays out of the estimate.",
  disagreements: "Reviewers differ. Your answer settles it.",
};
const KEYS = "1234567890";
const MOST_CHOICES = 60;
const POLL_MS = 1000;

const secret = location.hash.slice(1);
const view = {
  reviewer: localStorage.getItem("unflip-reviewer"),
  list: "audits",
  status: null,
  cases: [],
  picked: new Set(), // tags
  done: [], // answered cases, for undo
};

async function ask(route, body = {}) {
  const response = await fetch(`api/review/${route}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${secret}`, "Content-Type": "application/json" },
    body: JSON.stringify({ reviewer: view.reviewer, ...body }),
    signal: AbortSignal.timeout(30_000),
  }).catch(() => {
    throw new Error("unflip does not answer. Start it again, and this page goes on.");
  });
  const result = await response.json();
  if (!response.ok) throw Object.assign(new Error(capitalised(result.error)), { status: response.status });
  return result;
}

// Actions run one after another, so a key that is pressed early meets the event it follows.
let turn = Promise.resolve();
function act(action, lead = "") {
  turn = turn.then(action).catch((error) => fill("#trouble", lead + error.message));
  return turn;
}

// A key answers only the event that was on the screen when it was pressed.
function actOnShown(action) {
  const shown = view.cases[0];
  if (shown) act(() => view.cases[0] === shown && action(shown), "Not saved. ");
}

const isTags = () => view.status.task === "multilabel";
const named = (label) => (Array.isArray(label) ? label.join(", ") || "no tags" : String(label ?? "none"));

async function refill() {
  const { cases } = await ask("next", { list: view.list });
  view.cases.push(...cases.filter((it) => !view.cases.some((own) => own.key === it.key)));
  showCase();
}

async function send(shown, labels) {
  const settles = view.list === "disagreements";
  const isNew = Boolean(labels?.some((label) => !view.status.choices.includes(label)));
  const { key, is_audit } = shown;
  try {
    const known = await ask("answer", { key, is_audit, labels, settles, is_new: isNew, cannot_tell: !labels });
    view.done.push({ shown, list: view.list });
    const said = labels ? named(labels) : "cannot tell";
    const bold = (text) => element("b", "", text);
    fill("#saved", `Saved ${shown.id}: `, bold(said), ". Its label was ", bold(named(known.label)), ", and the model said ", bold(named(known.prediction)), ".");
    fill("#trouble");
    if (isNew) view.status.choices = [...new Set([...view.status.choices, ...labels])];
  } catch (error) {
    if (error.status !== 410) throw error;
    fill("#saved", `Not saved: ${shown.id} has expired.`);
  }
  view.cases.shift();
  startAfresh();
  if (view.cases.length < 2) await refill().catch(() => {}); // the next poll tries again
}

async function undo() {
  const last = view.done.at(-1);
  if (!last) return;
  const { key, is_audit } = last.shown;
  await ask("answer", { key, is_audit, labels: null, settles: last.list === "disagreements" });
  view.done.pop();
  view.cases = [last.shown, ...(last.list === view.list ? view.cases.filter((it) => it.key !== key) : [])];
  view.list = last.list;
  fill("#saved", `Took back the answer on ${last.shown.id}.`);
  startAfresh();
}

function startAfresh() {
  view.picked.clear();
  endSearch();
  showCase();
  showStatus();
  scrollTo(0, 0);
}

function endSearch() {
  select("#search").value = "";
  select("#search").blur();
}

function choose(label) {
  if (!isTags()) return actOnShown((shown) => send(shown, [label]));
  if (!view.picked.delete(label)) view.picked.add(label);
  endSearch();
  showChoices();
}

const submitTags = () => isTags() && actOnShown((shown) => send(shown, [...view.picked]));
const cannotTell = () => actOnShown((shown) => send(shown, null));

// The labels that match the search, those that begin with it first.
function matches() {
  const typed = select("#search").value.trim().toLowerCase();
  const all = [...new Set([...view.status.choices, ...view.picked])];
  const rank = (label) => (label.toLowerCase() === typed ? 0 : label.toLowerCase().startsWith(typed) ? 1 : 2);
  const found = all.filter((label) => label.toLowerCase().includes(typed)).sort((a, b) => rank(a) - rank(b));
  return found.filter((label, place) => place < MOST_CHOICES || view.picked.has(label));
}

function button(onClick, ...children) {
  const made = element("button", "", ...children);
  made.addEventListener("click", (event) => {
    if (event.detail) made.blur(); // or Enter and Space would press it again
    onClick();
  });
  return made;
}

function showChoices() {
  const typed = select("#search").value.trim();
  const buttons = matches().map((label, place) => {
    const key = typed ? place === 0 && "Enter" : KEYS[place];
    const made = button(() => choose(label), ...(key ? [element("kbd", "", key)] : []), label);
    if (isTags()) made.ariaPressed = view.picked.has(label);
    return made;
  });
  if (typed && !matches().some((label) => label.toLowerCase() === typed.toLowerCase())) {
    buttons.push(Object.assign(button(() => choose(typed), `Add “${typed}” as a new label`), { className: "new" }));
  }
  fill("#choices", ...buttons);
  select("#search").hidden = view.status.task === "binary" || !view.cases.length;
  select("#choices").hidden = select("#skip").hidden = !view.cases.length;
  select("#submit").hidden = !isTags() || !view.cases.length;
  fill("#submit span", view.picked.size ? `Save ${view.picked.size} tag${view.picked.size > 1 ? "s" : ""}` : "Save with no tags");
  select("#undo").disabled = !view.done.length;
}

function showCase() {
  const shown = view.cases[0];
  select("#case").hidden = !shown;
  select("#empty").hidden = Boolean(shown);
  fill("#empty", `No ${view.list} are waiting for you.`);
  showChoices();
  select("#case").dataset.id = shown?.id ?? "";
  if (!shown) return;
  fill("#about", `${shown.id} · ${ABOUT[view.list]}`);
  const pairs = (rows) => element("dl", "", ...rows.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value))));
  const prose = ([name, text]) => [element("h2", "", name), Object.assign(element("p", "prose", text), { dir: "auto" })];
  const neighbour = ({ id, label, text }) => element("p", "neighbour", element("b", "", label), element("bdi", "", text ?? ""), element("span", "muted", id));
  fill(
    "#event",
    ...shown.texts.flatMap(prose),
    pairs(shown.fields),
    element("p", "muted", shown.left_out.length ? `Not shown: ${shown.left_out.slice(0, 10).join(", ")}` : ""),
    element("p", "muted", shown.is_kept ? "" : "This event's contents were not kept. Look it up by its id."),
    ...(shown.similar.length ? [element("h2", "", "Similar events, and their labels"), ...shown.similar.map(neighbour)] : []),
    pairs(shown.answers.map(([reviewer, label]) => [`${reviewer} said`, named(label)])),
  );
}

function figure({ title, basis, value, interval, is_share: isShare }) {
  const format = isShare ? percent : decimal;
  const made = element("div", basis, title, element("strong", "", format(value)), element("span", "muted interval", interval ? between(interval, format) : ""));
  if (interval) {
    const [range, point] = [element("span", ""), element("span", "point")];
    Object.assign(range.style, { left: percent(interval[0]), width: percent(interval[1] - interval[0]) });
    point.style.left = percent(value);
    made.append(element("div", "scale", range, point));
  }
  return made;
}

function showStatus() {
  const { headlines, foundation, audits, least_audits: least, left, answered, compared, agreement } = view.status;
  const tabs = Object.entries(LISTS).filter(([name]) => name !== "disagreements" || left[name] || view.list === name);
  fill("#lists", ...tabs.map(([name, title]) => Object.assign(button(() => act(() => openList(name)), `${title} ${count(left[name])}`), { ariaPressed: name === view.list })));
  fill("#figures", ...headlines.map(figure));
  fill("#basis", sentences(
    foundation,
    audits < least && `Audits so far: ${audits}. From ${least} on, they give an estimate.`,
    compared > 0 && `Reviewers agree on ${percent(agreement)} of ${count(compared)} shared.`,
  ));
  fill("#who", `${view.reviewer} · ${count(answered)} answered`);
}

async function openList(name) {
  Object.assign(view, { list: name, cases: [] });
  await refill();
  startAfresh();
}

let isSilent = false;
async function poll() {
  if (view.reviewer && !document.hidden) {
    try {
      view.status = await ask("status");
      if (isSilent) fill("#trouble");
      isSilent = false;
      showStatus();
      await act(() => view.cases.length || refill());
      select("#work").hidden = select("#who").hidden = !view.reviewer;
    } catch (error) {
      isSilent = true;
      fill("#trouble", error.message);
    }
  }
}

function askForName() {
  Object.assign(view, { reviewer: null, cases: [], done: [] });
  select("#work").hidden = select("#who").hidden = true;
  select("#welcome").hidden = false;
  select("#name").focus();
}

select("#welcome").addEventListener("submit", (event) => {
  event.preventDefault();
  view.reviewer = select("#name").value.trim() || null;
  if (!view.reviewer) return;
  localStorage.setItem("unflip-reviewer", view.reviewer);
  select("#name").blur();
  select("#welcome").hidden = true;
  poll();
});

for (const [selector, onClick] of Object.entries({ "#who": askForName, "#submit": submitTags, "#skip": cannotTell, "#undo": () => act(undo) })) {
  select(selector).addEventListener("click", (event) => {
    if (event.detail) event.currentTarget.blur();
    onClick();
  });
}
select("#search").addEventListener("input", showChoices);

document.addEventListener("keydown", (event) => {
  if (select("#work").hidden || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  let action;
  if (event.target === select("#search")) {
    const [first] = matches();
    action = {
      Enter: () => event.target.value.trim() && first !== undefined && choose(first),
      Escape: () => (endSearch(), showChoices()),
    }[event.key];
  } else if (!(event.target.matches("button") && ["Enter", " "].includes(event.key))) {
    const label = matches()[KEYS.indexOf(event.key)];
    const keys = { Enter: submitTags, " ": cannotTell, Backspace: () => act(undo), "/": () => select("#search").focus() };
    action = label === undefined ? keys[event.key] : () => choose(label);
  }
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action(); // a key that is held down must not answer event after event
});

async function keepPolling() {
  await poll();
  setTimeout(keepPolling, POLL_MS);
}

addEventListener("hashchange", () => location.reload());
if (!view.reviewer) askForName();
keepPolling();
