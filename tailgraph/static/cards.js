"use strict";
// The list of recommendations. A removed card leaves a row with an Undo button at its index.

class CardList {
  #list = getElement("cards");
  #rows = []; // {item, isRemoved}, in display order
  #selectedItemId = null;
  #levelCount = 0;
  #callbacks;

  /** `callbacks` has the functions `onSelect`, `onRemove` and `onRestore`, which each get an item. */
  constructor(callbacks) {
    this.#callbacks = callbacks;
  }

  /** Return the items of the cards, in the order of their numbers. */
  getItems() {
    return this.#rows.filter((row) => !row.isRemoved).map((row) => row.item);
  }

  /**
   * Replace the cards with those of `items`. If `isNewList`, drop the Undo rows and scroll to the first card.
   * Otherwise keep the scroll position, and the Undo rows of the items that are still in `excludedItems`.
   */
  showItems(items, { isNewList, excludedItems, selectedItemId, levelCount }) {
    // An item can be excluded while the request that returns it is in flight.
    const rows = items.filter((item) => !excludedItems.has(item.item_id)).map((item) => ({ item, isRemoved: false }));
    for (const [index, row] of this.#rows.entries()) {
      if (!isNewList && row.isRemoved && excludedItems.has(row.item.item_id)) rows.splice(index, 0, row);
    }
    [this.#rows, this.#selectedItemId, this.#levelCount] = [rows, selectedItemId, levelCount];
    this.#renderRows();
    if (isNewList) this.#scrollToTop();
  }

  #scrollToTop() {
    this.#list.scrollTop = 0;
    // In the one-column layout the document scrolls, and the sticky slider is offset by the distance to undo.
    const getTop = (id) => getElement(id).getBoundingClientRect().top;
    scrollBy(0, getTop("recommendations") - getTop("tail-control"));
  }

  /** Render `#rows`. The focus stays at its row index, and each row is animated from its previous position. */
  #renderRows() {
    const previousRows = [...this.#list.children];
    const previousTops = new Map(previousRows.map((row) => [row.dataset.id, row.offsetTop]));
    const focusedIndex = previousRows.findIndex((row) => row.contains(document.activeElement));
    const wasRemoveFocused = document.activeElement.matches(".remove");
    const items = this.getItems();
    this.#list.replaceChildren(
      ...this.#rows.map((row) =>
        row.isRemoved ? this.#createUndoRow(row) : this.#createCard(row, items.indexOf(row.item) + 1),
      ),
    );
    if (focusedIndex >= 0) this.#focusRow(focusedIndex, wasRemoveFocused);
    getElement("no-cards").hidden = items.length > 0;
    const tailCount = items.filter((item) => !item.is_popular).length;
    getElement("tail-share").textContent = items.length ? `${tailCount} of ${items.length} from the long tail` : "";
    this.#explainSelectedItem();
    if (!previousTops.size || matchMedia("(prefers-reduced-motion: reduce)").matches) return;
    for (const row of this.#list.children) {
      const previousTop = previousTops.get(row.dataset.id);
      const keyframes =
        previousTop === undefined
          ? { opacity: [0.2, 1] }
          : { translate: [`0 ${previousTop - row.offsetTop}px`, "0 0"] };
      row.animate(keyframes, { duration: 240, easing: "ease-out" });
    }
  }

  /** Focus the first button of the row at `index`, or its last button if `useLastButton`. */
  #focusRow(index, useLastButton = false) {
    const buttons = [...(this.#list.children[index]?.querySelectorAll("button") ?? [])];
    buttons.at(useLastButton ? -1 : 0)?.focus({ preventScroll: true });
  }

  /** Mark the selected card as pressed and show its item in the explanation panel. */
  #explainSelectedItem() {
    const items = this.getItems();
    const selectedItem = items.find((item) => item.item_id === this.#selectedItemId) ?? items[0];
    for (const card of this.#list.querySelectorAll(".card")) {
      card.querySelector(".title").setAttribute("aria-pressed", card.dataset.id === selectedItem.item_id);
    }
    explanationPanel.showItem(selectedItem);
  }

  /** Replace the card of `row` with an Undo row, or the reverse, and move the focus to the replacement. */
  #toggleRemoval(row) {
    row.isRemoved = !row.isRemoved;
    this.#renderRows();
    this.#focusRow(this.#rows.indexOf(row));
    (row.isRemoved ? this.#callbacks.onRemove : this.#callbacks.onRestore)(row.item);
  }

  #createUndoRow(row) {
    const { item } = row;
    const onclick = () => this.#toggleRemoval(row);
    const attributes = { type: "button", "aria-label": `Undo leaving out ${item.title}`, onclick };
    return createElement(
      "li.undo-row",
      { "data-id": item.item_id },
      createElement("button.secondary", attributes, "Undo"), // not at the position of the card's remove button
      createElement("span", {}, `Left out ${item.title}`),
    );
  }

  /** Return the card of `row`. A message can refer to it by `cardNumber`, which starts at 1. */
  #createCard(row, cardNumber) {
    const { item } = row;
    const onclick = () => {
      this.#selectedItemId = item.item_id;
      this.#explainSelectedItem();
      explanationPanel.openModal();
      this.#callbacks.onSelect(item);
    };
    const titleAttributes = { type: "button", "aria-controls": "explanation", onclick };
    const removeAttributes = { type: "button", title: "Leave this out", "aria-label": `Leave out ${item.title}` };
    return createElement(
      "li.card",
      { "data-id": item.item_id },
      createElement("span.rank", {}, `${cardNumber}`),
      createElement("h3", {}, createElement("button.title", titleAttributes, item.title)),
      createElement("button.remove", { ...removeAttributes, onclick: () => this.#toggleRemoval(row) }, "×"),
      createElement("ul.reasons", {}, ...item.reasons.map((reason) => createElement("li", {}, reason))),
      createElement(
        "p.footer",
        {},
        createPopularityBadge(item.popularity_level, this.#levelCount, item.is_popular),
        createElement("span.explanation-hint", { "aria-hidden": true }, "Why ›"),
      ),
    );
  }
}
