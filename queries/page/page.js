"use strict";
const words = document.getElementById("words");
const kind = document.getElementById("kind");
const items = [...document.querySelectorAll(".item")].map((node) => ({
  node,
  text: node.textContent.toLowerCase(),
  kinds: node.dataset.kinds.split(" "),
}));

function filter() {
  const wanted = words.value.toLowerCase().split(/\s+/).filter(Boolean);
  let shown = 0;
  for (const { node, text, kinds } of items) {
    const matches =
      wanted.every((word) => text.includes(word)) && (!kind.value || kinds.includes(kind.value));
    node.classList.toggle("filtered", !matches);
    shown += matches;
  }
  const cited = new Set(
    [...document.querySelectorAll(".item:not(.filtered) a")].map((link) => link.hash),
  );
  for (const entry of document.querySelectorAll(".entry")) {
    entry.classList.toggle("filtered", !cited.has(`#${entry.id}`));
  }
  for (const section of document.querySelectorAll("section")) {
    const isEmptied = section.querySelector(".item") && !section.querySelector(".item:not(.filtered)");
    section.classList.toggle("emptied", Boolean(isEmptied));
  }
  const isActive = wanted.length > 0 || kind.value !== "";
  document.body.classList.toggle("filtering", isActive);
  document.getElementById("matches").value = isActive ? `Filtered: ${shown} of ${items.length}` : "";
}

words.addEventListener("input", filter);
kind.addEventListener("change", filter);
for (const button of document.querySelectorAll(".rules button")) {
  button.addEventListener("click", () => {
    words.value = words.value === button.value ? "" : button.value;
    filter();
  });
}
document.querySelector("search").hidden = items.length === 0;
filter();
