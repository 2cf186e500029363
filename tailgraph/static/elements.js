"use strict";
// DOM helpers. Strings become only text nodes or attribute values, and are never parsed as HTML.

const getElement = (id) => document.getElementById(id);

/**
 * Return a new element, as in `createElement("li.card", {title: "…", onclick() {}}, child, "text")`.
 * A function in `attributes` becomes an event handler. Falsy `children` are skipped.
 */
function createElement(selector, attributes = {}, ...children) {
  const [tag, ...classNames] = selector.split(".");
  const element = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classNames);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/**
 * Return a labelled bar chart that highlights `level`, from 1 (least popular) to `levelCount`.
 * `isPopular` is the item's `is_popular` from the service. If it is undefined, the label has only the level.
 */
function createPopularityBadge(level, levelCount, isPopular) {
  const label = { true: "Popular ·", false: "Long tail ·" }[isPopular] ?? "Popularity";
  const barCount = Math.min(levelCount, 8);
  const bars = Array.from({ length: barCount }, (_, index) => {
    const bar = createElement(barCount - index === Math.ceil((level * barCount) / levelCount) ? "i.active" : "i");
    bar.style.height = `${24 + 76 * 0.58 ** index}%`;
    return bar;
  });
  return createElement(
    isPopular === false ? "span.popularity.in-tail" : "span.popularity",
    {},
    createElement("span.bars", { "aria-hidden": true }, bars),
    `${label} level ${level} of ${levelCount}`,
  );
}
