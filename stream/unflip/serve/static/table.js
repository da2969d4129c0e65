// Tables. A long one shows its first rows, so that the page has one scroll bar.
"use strict";

// A column is [heading, the cell of a row, a class name]. One that is false is left out.
function showTable(card, rows, allColumns, { first: wanted = 8, reading } = {}) {
  const first = rows.length <= wanted + 2 ? rows.length : wanted;
  const columns = allColumns.filter(Boolean);
  function cell(row, [heading, read, kind]) {
    const made = element("td", kind, read(row));
    made.dataset.heading = heading; // shown on a phone, where the columns are stacked
    return made;
  }
  const line = (row, index) => element("tr", index < first ? "" : "more", ...columns.map((column) => cell(row, column)));
  const headings = columns.map(([heading, , kind]) => element("th", kind, heading));
  const table = element("table", "", element("thead", "", element("tr", "", ...headings)), element("tbody", "", ...rows.map(line)));
  fill(`${card} .rows`, table);
  showToggle(select(card), rows.length > first && rows.length);
  if (reading) showReading(card, reading);
}

// The button outlives each update of its table, and so keeps the keyboard's focus.
function showToggle(card, rows) {
  let toggle = card.querySelector(".toggle");
  if (!toggle) {
    toggle = element("button", "toggle");
    toggle.addEventListener("click", () => {
      card.classList.toggle("open");
      showToggle(card, toggle.dataset.rows);
    });
    card.querySelector(".rows").after(toggle);
  }
  toggle.hidden = !rows;
  toggle.dataset.rows = rows;
  toggle.textContent = card.classList.contains("open") ? "Show fewer" : `Show ${rows}`;
}

const anyHas = (rows, key) => rows.some((row) => row[key] != null);
const withRemark = (value, remark) => element("span", "", value, ...(remark ? [element("small", "", remark)] : []));

function bar(value, largest = 1) {
  const filled = element("span", "");
  filled.style.width = `${largest > 0 ? (100 * Math.abs(value)) / largest : 0}%`;
  return element("span", "meter", element("span", "bar", filled), percent(value));
}
