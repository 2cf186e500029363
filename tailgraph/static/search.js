"use strict";
// An autocomplete field (an ARIA combobox) for mouse and keyboard.

/** Add a list of matches to `input`. `findMatches(query)` resolves to [{label, …}]; `onSelect` gets one of them. */
function attachAutocomplete(input, findMatches, onSelect) {
  const list = createElement("ul.matches", { id: `${input.id}-matches`, role: "listbox", "aria-label": "Matches" });
  let matches = [];
  let activeIndex = 0;
  let latestRequestId = 0; // the result of a search with another id is stale
  let pendingSearch = null;

  function showMatches(newMatches, emptyMessage) {
    matches = newMatches;
    const options = matches.map((match, index) => {
      const attributes = { id: `${list.id}-${index}`, role: "option", onclick: () => selectMatch(match) };
      return createElement("li", attributes, match.label);
    });
    const showsMessage = emptyMessage && !matches.length;
    list.replaceChildren(...(showsMessage ? [createElement("li.no-matches", {}, emptyMessage)] : options));
    input.setAttribute("aria-expanded", matches.length > 0);
    setActiveIndex(0);
  }

  function setActiveIndex(newIndex) {
    activeIndex = matches.length ? (newIndex + matches.length) % matches.length : 0;
    matches.forEach((_, index) => list.children[index].setAttribute("aria-selected", index === activeIndex));
    input.setAttribute("aria-activedescendant", matches.length ? list.children[activeIndex].id : "");
  }

  function closeList() {
    latestRequestId += 1;
    showMatches([]);
  }

  function selectMatch(match) {
    input.value = "";
    closeList();
    onSelect(match);
  }

  async function runSearch() {
    const requestId = ++latestRequestId;
    const query = input.value.trim();
    const [newMatches, emptyMessage] = await findMatches(query).then(
      (results) => [results, query && "Nothing matches."],
      (error) => [[], error.message],
    );
    if (requestId === latestRequestId) showMatches(newMatches, emptyMessage);
  }

  input.onkeydown = async (event) => {
    if (event.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      if (matches.length) setActiveIndex(activeIndex + step);
      else pendingSearch = runSearch();
    } else if (event.key === "Escape") {
      closeList();
    } else if (event.key === "Enter") {
      await pendingSearch; // `matches` may still belong to a prefix of the query
      if (matches.length) selectMatch(matches[activeIndex]);
    }
  };
  input.oninput = input.onfocus = () => (pendingSearch = runSearch());
  input.onblur = closeList;
  list.onmousedown = (event) => event.preventDefault(); // a blur of `input` would close the list before the click
  const attributes = { role: "combobox", autocomplete: "off", "aria-autocomplete": "list", "aria-controls": list.id };
  for (const [name, value] of Object.entries(attributes)) input.setAttribute(name, value);
  input.after(list);
  closeList();
}
