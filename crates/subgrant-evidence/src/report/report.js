"use strict";
// Lays out one page of the timeline at a time, so that a long run stays quick.
const PAGE = 100;
const byId = (id) => document.getElementById(id);
const all = JSON.parse(byId("data")?.textContent ?? "[]");
let matching = all;
let first = 0;

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function show(from) {
  first = from;
  const body = byId("rows");
  body.replaceChildren();
  for (const [seq, , tone, word, [time, agent, what, detail, why]] of matching.slice(from, from + PAGE)) {
    const row = add(body, "tr");
    row.dataset.seq = seq;
    add(row, "td", seq);
    add(row, "td", time, "time");
    add(row, "td", agent, "agent");
    add(add(row, "td"), "span", word, word && `badge ${tone}`);
    const cell = add(row, "td");
    add(cell, "code", what);
    add(cell, "span", ` ${detail}`, "detail");
    if (why) add(cell, "small", why);
  }
  const last = Math.min(from + PAGE, matching.length);
  byId("range").textContent = last ? `${from + 1} to ${last} of ${matching.length}` : "Nothing matches";
  byId("earlier").disabled = from === 0;
  byId("later").disabled = last === matching.length;
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const onlyRefusals = byId("refusals").checked;
  matching = all.filter(([, isRefusal, , word, texts]) => {
    if (onlyRefusals && !isRefusal) return false;
    const text = words.length ? `${word} ${texts.join(" ")}`.toLowerCase() : "";
    return words.every((each) => text.includes(each));
  });
  show(0);
}

function jump() {
  const seq = location.hash.match(/^#entry-(\d+)$/)?.[1];
  if (seq === undefined) return;
  byId("search").value = "";
  byId("refusals").checked = false;
  matching = all;
  // An outcome has no row of its own, and a broken entry none at all.
  const place = Math.max(all.findLastIndex((row) => row[0] <= Number(seq)), 0);
  show(place - (place % PAGE));
  const row = byId("rows").children[place % PAGE];
  row.classList.toggle("sought", row.dataset.seq === seq);
  row.scrollIntoView({ block: "center" });
}

if (all.length) {
  byId("search").addEventListener("input", filter);
  byId("refusals").addEventListener("change", filter);
  byId("earlier").addEventListener("click", () => show(first - PAGE));
  byId("later").addEventListener("click", () => show(first + PAGE));
  addEventListener("hashchange", jump);
  show(0);
  jump();
}
