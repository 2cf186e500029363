// The entry point of the file that `tailgraph show --html` writes. `view` is a serialized NodeView.

const view = JSON.parse(getElement("view").textContent);
const drawing = new HyperedgeDrawing(getElement("drawing"), 9);

getElement("subtitle").textContent = `${view.dataset} · ${view.type}`;
if (view.level) {
  getElement("popularity").append(createPopularityBadge(view.level, view.levels.length));
} else if (view.type === "user") {
  const countItems = ({ level }) => view.hyperedges[0].members.filter((item) => item.level === level).length;
  const itemCounts = view.levels.map(countItems).join(", ");
  getElement("popularity").append(`Items at each popularity level, from the far tail up: ${itemCounts}`);
}

const getQuery = () => getElement("filter").value.trim();

/** Return whether `query` occurs in `text` at the start of a word, or anywhere in a script without letter case. */
const matchesWordStart = (text, query) =>
  [...text.matchAll(/(?<!\p{Cased_Letter})/gu)].some(({ index }) => text.startsWith(query, index));

function showMatchCount() {
  const matchCount = drawing.countHighlightedMembers();
  const text = matchCount
    ? `Found ${formatCount(matchCount, "member")}.`
    : `No drawn member matches “${getQuery()}”.`;
  getElement("filter-status").textContent = getQuery() && text;
}

getElement("filter").oninput = () => {
  const query = getQuery().toLowerCase();
  drawing.highlightMembers((member) => query !== "" && matchesWordStart(member.name.toLowerCase(), query));
  showMatchCount();
};
getElement("drawing").onclick = showMatchCount; // a click on a kind's toggle hides or shows members
drawing.showSubject(view);
