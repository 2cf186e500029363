"use strict";
// The reasons and hyperedges of the selected item: a column on a wide screen, and a modal dialog on a narrow one.
// The open modal dialog has its own history entry, so that Back closes it.

const explanationPanel = {
  MAX_HYPEREDGES: 8,
  MAX_HYPEREDGES_PER_KIND: 3,
  dialog: getElement("explanation"),
  wideScreenQuery: matchMedia("(width >= 72rem)"),
  drawing: new HyperedgeDrawing(getElement("drawing"), 5),
  contentKey: null, // identifies the run, item and reasons that are displayed or loading
  isGoingBack: false, // true from `history.back()` until its `popstate` event

  /** Open the panel as a column on a wide screen, and close it on a narrow one. */
  updateLayout() {
    this.dialog.close();
    this.dialog.open = this.wideScreenQuery.matches; // the dialog's `show()` would move the focus
  },

  /** Scroll the panel to its top, and open it as a modal dialog unless it is already visible as a column. */
  openModal() {
    if (!this.wideScreenQuery.matches) this.dialog.showModal();
    this.dialog.scrollTop = 0;
    this.updateHistory();
  },

  /** Add or leave the history entry of the modal dialog, so that it is the current entry while the dialog is open. */
  updateHistory() {
    const isModal = this.dialog.matches(":modal");
    if (this.isGoingBack || isModal === Boolean(history.state?.isExplanationOpen)) return;
    this.isGoingBack = !isModal;
    if (isModal) history.pushState({ isExplanationOpen: true }, "");
    else history.back();
  },

  /** Open or close the modal dialog as the current history entry states, after Back, Forward or a reload. */
  applyHistoryState() {
    if (this.isGoingBack) return;
    if (history.state?.isExplanationOpen) this.openModal();
    else if (this.dialog.matches(":modal")) this.dialog.close();
  },

  handlePopState() {
    this.applyHistoryState();
    this.isGoingBack = false;
    this.updateHistory(); // the dialog may have been reopened while `history.back()` was pending
  },

  /** Show every kind of hyperedge again, and have the next `showItem` redraw the panel even for the same item. */
  resetView() {
    this.drawing.clearHiddenKinds();
    this.contentKey = null;
  },

  /** Show the reasons of `item`, then fetch and draw its hyperedges. Clear the panel if `item` is undefined. */
  async showItem(item) {
    const contentKey = JSON.stringify([api.runName, item?.item_id, item?.reasons, item?.paths]);
    if (contentKey === this.contentKey) return;
    this.contentKey = contentKey;
    getElement("explanation-title").textContent = item?.title ?? "No card is chosen";
    const paths = item?.paths ?? [];
    getElement("paths").replaceChildren(...paths.map((path, index) => createReasonRow(item.reasons[index], path)));
    this.dialog.scrollTop = 0;
    getElement("drawing").inert = true;
    try {
      const result = item && (await api.sendRequest(`items/${encodeURIComponent(item.item_id)}/hyperedges`));
      if (contentKey !== this.contentKey) return;
      getElement("drawing").hidden = !item;
      getElement("explanation-status").textContent = item ? "Its hyperedges" : "";
      if (item) this.drawHyperedges(item, result.hyperedges, paths);
    } catch (error) {
      if (contentKey !== this.contentKey) return;
      this.contentKey = null;
      getElement("drawing").hidden = true;
      getElement("explanation-status").textContent = error.message;
    }
    getElement("drawing").inert = false;
  },

  /** Draw a subset of `allEdges`, selected round-robin by kind. Those with more members on `paths` come first. */
  drawHyperedges(item, allEdges, paths) {
    const pathNodeKeys = new Set(paths.flatMap((path) => path.nodes.slice(1)).map(getNodeKey));
    const isOnPath = (member) => pathNodeKeys.has(getNodeKey(member));
    const countPathMembers = (edge) => edge.members.filter(isOnPath).length;
    const countsByKind = Object.create(null);
    const candidates = allEdges
      .toSorted((a, b) => countPathMembers(b) - countPathMembers(a))
      .map((edge) => ({ edge, rankInKind: (countsByKind[edge.kind] = (countsByKind[edge.kind] ?? 0) + 1) }))
      .filter(({ rankInKind }) => rankInKind <= this.MAX_HYPEREDGES_PER_KIND);
    const kinds = Object.keys(countsByKind);
    const hyperedges = candidates
      .toSorted((a, b) => a.rankInKind - b.rankInKind)
      .slice(0, this.MAX_HYPEREDGES)
      .map(({ edge }) => ({ ...edge, name: edge.anchor }))
      .toSorted((a, b) => kinds.indexOf(a.kind) - kinds.indexOf(b.kind));
    const totals = Object.fromEntries(allEdges.map((edge) => [edge.kind, edge.kind_total]));
    this.drawing.showSubject({ label: "Item", name: item.title, hyperedges, totals }, isOnPath);
  },
};

/** Return a list item that shows `reason` above its path's `nodes`, with the names of its `edges` between them. */
function createReasonRow(reason, { nodes, edges }) {
  const steps = nodes.map((node, index) =>
    createElement(
      "span.step",
      {},
      index > 0 && createElement("span.edge", {}, edges[index - 1]),
      createElement(index ? "span.node" : "span.node.start-node", {}, node.name),
    ),
  );
  const pathElement = edges.length > 0 && createElement("p.path", {}, steps);
  return createElement("li", {}, createElement("p.reason", {}, reason), pathElement);
}

explanationPanel.wideScreenQuery.onchange = () => explanationPanel.updateLayout();
addEventListener("popstate", () => explanationPanel.handlePopState());
getElement("explanation-close").onclick = () => explanationPanel.dialog.close();
explanationPanel.dialog.onclose = () => explanationPanel.updateHistory();
explanationPanel.dialog.onclick = ({ target, clientX, clientY }) => {
  const { top, left, right } = explanationPanel.dialog.getBoundingClientRect();
  const isBackdropClick = target === explanationPanel.dialog && (clientY < top || clientX < left || clientX > right);
  if (isBackdropClick) target.close();
};
explanationPanel.updateLayout();
