"use strict";
// An item is a row or a card. It matches if one of its units has all the words, close together.
const UNITS = ".steps > li, .timeline > li, .findings > li, .results dd > div, tr, .entry, .item";
const NEAR = 200; // Characters.
const MOST_REVEALED = 300; // Units in which a match is marked and opened. More would be slow.
const MOST_MARKS = 20; // For each word in a unit.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const words = document.getElementById("words");
const kind = document.getElementById("kind");
const items = all(".item");
const counts = all("[data-count]").map((node) => ({ node, total: node.textContent }));
const unitsOf = new Map();
let undo = [];

// Gives an item's units, each with its text nodes and their text.
function units(item) {
  if (!unitsOf.has(item)) {
    const found = new Map();
    const walker = document.createTreeWalker(item, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      const node = walker.currentNode;
      if (node.parentElement.closest(".long > summary, svg")) continue;
      const element = node.parentElement.closest(UNITS);
      if (!found.has(element)) found.set(element, { element, nodes: [], text: "" });
      found.get(element).nodes.push(node);
      found.get(element).text += node.data;
    }
    unitsOf.set(item, [...found.values()]);
  }
  return unitsOf.get(item);
}

// A commit's id also finds its abbreviations, since git's output often gives no more.
function withShortIds(source) {
  if (!/^[0-9a-f]{8,64}$/i.test(source)) return source;
  const starts = Array.from({ length: source.length - 7 }, (_, more) => source.slice(0, 7 + more));
  return `${source}|\\b(?:${starts.join("|")})\\b`;
}

function patternsOf(query) {
  const terms = [...query.matchAll(/["“]([^"”]*)["”]?|\S+/g)].map((term) => term[1] ?? term[0]);
  return terms
    .map((term) => term.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"))
    .filter(Boolean)
    .map(withShortIds)
    .map((source) => new RegExp(source, "gi"));
}

// Gives the start and end of each match that has a match of every other pattern nearby.
function spansIn(text, patterns) {
  if (patterns.some((pattern) => text.search(pattern) < 0)) return [];
  const found = patterns.map((pattern) =>
    [...text.matchAll(pattern)].map((match) => [match.index, match.index + match[0].length]),
  );
  const isNear = (one, other) => other[0] - one[1] <= NEAR && one[0] - other[1] <= NEAR;
  const hasAllNearby = (span) => found.every((others) => others.some((o) => isNear(span, o)));
  const centres = found.flatMap((spans) => spans.filter(hasAllNearby).slice(0, MOST_MARKS));
  return found
    .flatMap((spans) => spans.filter((s) => centres.some((c) => isNear(s, c))).slice(0, MOST_MARKS))
    .sort((one, other) => one[0] - other[0]);
}

// Marks the spans, and opens whatever hides them.
function reveal(unit, spans) {
  let offset = 0;
  for (const node of unit.nodes) {
    const marked = document.createElement("span");
    let done = 0;
    for (const [start, end] of spans) {
      const from = Math.max(start - offset, done);
      const to = Math.min(end - offset, node.length);
      if (from >= to) continue;
      const mark = document.createElement("mark");
      mark.textContent = node.data.slice(from, to);
      marked.append(node.data.slice(done, from), mark);
      done = to;
    }
    offset += node.length;
    if (!done) continue;
    marked.append(node.data.slice(done));
    node.replaceWith(marked);
    undo.push(() => marked.replaceWith(node));
    for (let closed; (closed = marked.closest("details:not([open])")); ) {
      const opened = closed;
      opened.open = true;
      undo.push(() => (opened.open = false));
    }
  }
}

function addClass(node, name) {
  node.classList.add(name);
  undo.push(() => node.classList.remove(name));
}

function filter() {
  for (const step of undo) step();
  undo = [];
  const patterns = patternsOf(words.value);
  const isActive = patterns.length > 0 || kind.value !== "";
  let revealed = 0;
  for (const item of items) {
    let matches = !kind.value || item.dataset.kinds.split(" ").includes(kind.value);
    if (matches && patterns.length) {
      matches = false;
      for (const unit of units(item)) {
        if (matches && revealed >= MOST_REVEALED) break;
        const spans = spansIn(unit.text, patterns);
        if (!spans.length) continue;
        matches = true;
        if (revealed++ >= MOST_REVEALED) break;
        reveal(unit, spans);
        addClass(unit.element, "matched");
        if (unit.element.matches(".steps > li")) addClass(unit.element.parentElement, "narrowed");
      }
    }
    if (!matches) addClass(item, "filtered");
  }
  for (const { node, total } of counts) {
    const section = document.getElementById(node.dataset.count);
    const shown = all(".item:not(.filtered)", section).length;
    node.textContent = isActive ? `${shown} of ${total}` : total;
    if (isActive && !shown && section.querySelector(".item")) addClass(section, "emptied");
  }
  const shown = all(".item:not(.filtered)").length;
  const limit = document.querySelector(".partial") ? " What this page omits was not searched." : "";
  document.getElementById("matches").value = isActive ? `Filtered: ${shown} shown.${limit}` : "";
  if (isActive) addClass(document.body, "filtering");
}

// Each entry of the browser's history keeps its filter, and the link by which it was left.
const links = all("a");

function remember(link = -1) {
  history.replaceState({ words: words.value, kind: kind.value, link }, "");
}

function restore() {
  const state = history.state;
  if (!state) return remember();
  if (state.words !== words.value || state.kind !== kind.value) {
    words.value = state.words;
    kind.value = state.kind;
    filter();
  }
  // The browser moves the focus itself just after this.
  if (state.link >= 0) setTimeout(() => links[state.link].focus({ preventScroll: true }));
}

function change() {
  filter();
  remember();
}

words.addEventListener("input", change);
kind.addEventListener("change", change);
links.forEach((link, number) => link.addEventListener("click", () => remember(number)));
for (const button of all(".rules button")) {
  button.addEventListener("click", () => {
    words.value = words.value === button.value ? "" : button.value;
    change();
  });
}
addEventListener("pageshow", restore);
addEventListener("popstate", restore);
addEventListener("beforeprint", () => {
  const closed = all("details:not([open])");
  for (const details of closed) details.open = true;
  addEventListener("afterprint", () => closed.forEach((each) => (each.open = false)), { once: true });
});
document.querySelector("search").hidden = items.length === 0;
