"use strict";
// Draws the hyperedges of one node, the subject, as outlined boxes that are joined to it.
// The browser lays the members out as text, so labels never overlap. The SVG outlines are computed from that layout.

const COLOURED_KINDS = ["entity", "word", "dialogue", "review", "user"];
const MEMBER_TYPE_NAMES = { Item: "item", Entity: "entity", Concept: "word" };
const CORNER_RADIUS = 16; // pixels
const VISIBLE_MEMBER_BUDGET = 32; // divided among the hyperedges, so that each shows more members if there are few
const MIN_TWO_COLUMN_WIDTH = 540; // pixels

const getNodeKey = (node) => `${node.label}:${node.name}`;

/** An interactive drawing. In it, "×3" marks a member of three visible hyperedges. */
class HyperedgeDrawing {
  #root;
  #outlines = createElement("svg.outlines", { "aria-hidden": true });
  #connectors = createElement("svg.connectors", { "aria-hidden": true });
  #status = createElement("p.status", { "aria-live": "polite" });
  #canvas = createElement("div.canvas");
  #kindToggles = createElement("div.kind-toggles", { role: "group", "aria-label": "Kinds of hyperedge" });
  #subjectElement;
  #boxes = [];
  #elementsByNodeKey = new Map(); // a collapsed member is represented by its hyperedge's expand button
  #hiddenKinds = new Set();
  #expandedEdges = new Set();
  #pinnedSelection = null; // the {key, description} of the clicked member
  #subject = null;
  #isHighlighted = () => false;
  #minVisibleMembers;

  /** Create an empty drawing in `root`. A collapsed hyperedge shows at least `minVisibleMembers` members. */
  constructor(root, minVisibleMembers) {
    this.#root = root;
    this.#minVisibleMembers = minVisibleMembers;
    const legendEntries = Object.entries(MEMBER_TYPE_NAMES).map(([label, typeName]) =>
      createElement(`span.member.${label}`, {}, typeName),
    );
    const controls = createElement("div.controls", {}, this.#kindToggles, createElement("p.legend", {}, legendEntries));
    root.classList.add("hypergraph");
    root.append(controls, this.#canvas, this.#status);
    new ResizeObserver(() => requestAnimationFrame(() => this.#updateLayout())).observe(this.#canvas);
  }

  /**
   * Draw `subject`, which is {label, name, totals, hyperedges: [{kind, name, members: [{label, name, hop}]}]}.
   * `totals` maps each kind to its number of hyperedges, including those that are not in `hyperedges`.
   */
  showSubject(subject, isHighlighted = () => false) {
    this.#subject = subject;
    this.#pinnedSelection = null;
    this.#expandedEdges.clear();
    const kinds = [...new Set(subject.hyperedges.map((edge) => edge.kind))];
    this.#hiddenKinds = new Set(kinds.filter((kind) => this.#hiddenKinds.has(kind)));
    this.#kindToggles.replaceChildren(...kinds.map((kind) => this.#createKindToggle(kind)));
    this.highlightMembers(isHighlighted);
  }

  /** Highlight the members for which `isHighlighted` returns true, and list them first. */
  highlightMembers(isHighlighted) {
    this.#isHighlighted = isHighlighted;
    this.#renderHyperedges();
  }

  /** Return the number of distinct highlighted members in the visible hyperedges. */
  countHighlightedMembers() {
    const isHighlighted = (element) => element.classList.contains("highlighted");
    return [...this.#elementsByNodeKey.values()].filter((elements) => elements.some(isHighlighted)).length;
  }

  /** Have the next `showSubject` draw every kind, including those that the user has hidden. */
  clearHiddenKinds() {
    this.#hiddenKinds.clear();
  }

  #createKindToggle(kind) {
    const drawnCount = this.#subject.hyperedges.filter((edge) => edge.kind === kind).length;
    const totalCount = this.#subject.totals[kind] ?? drawnCount;
    const onclick = () => {
      if (!this.#hiddenKinds.delete(kind)) this.#hiddenKinds.add(kind);
      button.setAttribute("aria-pressed", !this.#hiddenKinds.has(kind));
      this.#renderHyperedges();
    };
    const countText = totalCount > drawnCount ? `${drawnCount} of ${totalCount.toLocaleString("en")}` : `${drawnCount}`;
    const button = createElement(
      `button.kind-toggle.${getColourClass(kind)}`,
      { type: "button", "aria-pressed": !this.#hiddenKinds.has(kind), onclick },
      kind,
      createElement("small", {}, countText),
    );
    return button;
  }

  #renderHyperedges() {
    const edges = this.#subject.hyperedges.filter((edge) => !this.#hiddenKinds.has(edge.kind));
    const degrees = new Map(); // the number of visible hyperedges that contain each node
    for (const edge of edges) {
      for (const key of new Set(edge.members.map(getNodeKey))) degrees.set(key, (degrees.get(key) ?? 0) + 1);
    }
    this.#elementsByNodeKey.clear();
    const memberLimit = Math.max(this.#minVisibleMembers, Math.floor(VISIBLE_MEMBER_BUDGET / edges.length));
    this.#boxes = edges.map((edge) => this.#createBox(edge, degrees, memberLimit));
    const { name } = this.#subject;
    this.#subjectElement = createElement("div.subject", { title: name }, createElement("span", {}, name));
    const splitIndex = findSplitIndex(edges, memberLimit);
    const leftColumn = createElement("div.column", {}, this.#boxes.slice(0, splitIndex));
    const rightColumn = createElement("div.column", {}, this.#boxes.slice(splitIndex));
    this.#canvas.replaceChildren(this.#outlines, leftColumn, this.#subjectElement, rightColumn, this.#connectors);
    this.#updateLayout();
  }

  /** Return the box of `edge`. Highlighted members are visible even if there are more than `memberLimit`. */
  #createBox(edge, degrees, memberLimit) {
    const subjectKey = getNodeKey(this.#subject);
    const anchor = edge.members.find((member) => member.hop === 0 && getNodeKey(member) !== subjectKey);
    const otherMembers = edge.members.filter((member) => member !== anchor && getNodeKey(member) !== subjectKey);
    const highlightedMembers = otherMembers.filter(this.#isHighlighted);
    const members = [...highlightedMembers, ...otherMembers.filter((member) => !this.#isHighlighted(member))];
    const collapsedCount = Math.max(memberLimit, highlightedMembers.length);
    const isCollapsible = members.length > collapsedCount + 1;
    const isExpanded = this.#expandedEdges.has(edge);
    const visibleMembers = isCollapsible && !isExpanded ? members.slice(0, collapsedCount) : members;
    const buttons = visibleMembers.map((member) => this.#createMemberButton(member, degrees));
    if (isCollapsible) {
      const onclick = () => {
        const boxIndex = this.#boxes.indexOf(box);
        if (!this.#expandedEdges.delete(edge)) this.#expandedEdges.add(edge);
        this.#renderHyperedges();
        this.#boxes[boxIndex].querySelector(".expand-toggle").focus({ preventScroll: true });
      };
      const text = isExpanded ? "fewer" : `+${members.length - collapsedCount} more`;
      const attributes = { type: "button", "aria-expanded": isExpanded, onclick };
      buttons.push(createElement("button.expand-toggle", attributes, text));
      for (const member of members.slice(visibleMembers.length)) this.#registerElement(member, buttons.at(-1));
    }
    const isAnchoredAtSubject = edge.members.some((member) => member.hop === 0 && getNodeKey(member) === subjectKey);
    const title = isAnchoredAtSubject ? "Its own" : (edge.name ?? "Named together");
    const titleSelector = anchor && this.#isHighlighted(anchor) ? "span.name.highlighted" : "span.name";
    const titleElement = createElement(titleSelector, { title }, title);
    if (anchor) this.#registerElement(anchor, titleElement);
    const box = createElement(
      `div.hyperedge.${getColourClass(edge.kind)}`,
      { "data-colour": getColourClass(edge.kind) },
      createElement("h3", {}, createElement("span.overline", {}, edge.kind), titleElement),
      createToolbar(`${edge.kind} hyperedge ${title}, ${formatCount(edge.members.length, "member")}`, buttons),
    );
    return box;
  }

  /** Return a button that selects `member` on hover or focus, and pins the selection on click. */
  #createMemberButton(member, degrees) {
    const key = getNodeKey(member);
    const details = [MEMBER_TYPE_NAMES[member.label], `${formatCount(member.hop, "hop")} out`];
    if (member.level) details.push(`popularity level ${member.level}`);
    details.push(`in ${degrees.get(key)} of these hyperedges`);
    const selection = { key, description: `${member.name}: ${details.join(", ")}` };
    const selectMember = () => this.#showSelection(selection);
    const restoreSelection = () => this.#showSelection(this.#pinnedSelection);
    const onclick = () => {
      this.#pinnedSelection = this.#pinnedSelection?.key === key ? null : selection;
      restoreSelection();
    };
    const button = createElement(
      `button.member.${member.label}`,
      { type: "button", onclick },
      member.name,
      degrees.get(key) > 1 && createElement("sup", { "aria-hidden": true }, `×${degrees.get(key)}`),
    );
    button.classList.toggle("multi-hop", member.hop > 1);
    button.classList.toggle("highlighted", this.#isHighlighted(member));
    button.onfocus = button.onmouseenter = selectMember;
    button.onblur = button.onmouseleave = restoreSelection;
    this.#registerElement(member, button);
    return button;
  }

  #registerElement(member, element) {
    const key = getNodeKey(member);
    this.#elementsByNodeKey.set(key, [...(this.#elementsByNodeKey.get(key) ?? []), element]);
  }

  /** Connect all elements that represent the node of `selection`, or clear the connectors if it is null. */
  #showSelection(selection) {
    const elements = this.#elementsByNodeKey.get(selection?.key) ?? [];
    for (const element of this.#canvas.querySelectorAll(".selected")) element.classList.remove("selected");
    for (const element of elements) element.classList.add("selected");
    const points = elements.map((element) => this.#getBounds(element)).map(({ left, centreY }) => [left + 9, centreY]);
    const { centreX } = this.#getBounds(this.#subjectElement);
    const createConnector = (start, end) => {
      const controlPoint = [(start[0] + end[0] + centreX) / 3, (start[1] + end[1]) / 2];
      return createElement("path", { d: `M${start} Q${controlPoint} ${end}` });
    };
    this.#connectors.replaceChildren(...points.slice(1).map((end, index) => createConnector(points[index], end)));
    const hint = this.#boxes.length ? "Point at a member to see where else it lies." : "There is no hyperedge to draw.";
    this.#status.textContent = elements.length ? selection.description : hint;
  }

  /** Return the bounding box of `element`, in pixels relative to the canvas. */
  #getBounds(element) {
    const origin = this.#canvas.getBoundingClientRect();
    const { x, y, width, height } = element.getBoundingClientRect();
    const [left, top] = [x - origin.x, y - origin.y];
    const [right, bottom] = [left + width, top + height];
    return { left, top, right, bottom, centreX: (left + right) / 2, centreY: (top + bottom) / 2 };
  }

  /** Choose one or two columns for the canvas width, and redraw the outlines and connectors. */
  #updateLayout() {
    if (!this.#subjectElement) return;
    const isTwoColumn = this.#canvas.clientWidth >= MIN_TWO_COLUMN_WIDTH && this.#boxes.length > 1;
    this.#root.classList.toggle("two-column", isTwoColumn);
    const subjectBounds = this.#getBounds(this.#subjectElement);
    const buildOutline = isTwoColumn ? buildTwoColumnOutline : buildOneColumnOutline;
    const outlines = this.#boxes.map((box) => {
      const columnBoxes = isTwoColumn ? [...box.parentNode.children] : this.#boxes;
      const boxIndex = columnBoxes.indexOf(box);
      const attachmentRange = [boxIndex, boxIndex + 1].map((index) => index / columnBoxes.length - 0.5);
      const pathData = buildOutline(this.#getBounds(box), subjectBounds, attachmentRange);
      return createElement(`path.${box.dataset.colour}`, { d: pathData });
    });
    this.#outlines.replaceChildren(...outlines);
    this.#showSelection(this.#pinnedSelection);
  }
}

const getColourClass = (kind) => `kind-${COLOURED_KINDS.includes(kind) ? kind : "other"}`;

/** Return the number of `edges` in the left column that best balances the heights of the collapsed columns. */
function findSplitIndex(edges, memberLimit) {
  const estimateSize = (edge) =>
    edge.members.slice(0, memberLimit + 1).reduce((sum, { name }) => sum + name.length + 8, 90); // in characters
  let leftMinusRight = -edges.reduce((sum, edge) => sum + estimateSize(edge), 0);
  const imbalances = edges.map((edge) => Math.abs((leftMinusRight += 2 * estimateSize(edge))));
  return imbalances.indexOf(Math.min(...imbalances)) + 1;
}

/** Return a toolbar that is one tab stop. The arrow keys move the focus between its `buttons`. */
function createToolbar(label, buttons) {
  const onkeydown = (event) => {
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    buttons.at((buttons.indexOf(event.target) + step) % buttons.length).focus();
  };
  const setTabStop = (target) => buttons.forEach((button) => (button.tabIndex = button === target ? 0 : -1));
  const toolbar = createElement("div.members", { role: "toolbar", "aria-label": label, onkeydown }, buttons);
  toolbar.addEventListener("focusin", (event) => setTabStop(event.target));
  setTabStop(buttons[0]);
  return toolbar;
}

/** Return SVG path data from a box's top at `nearX`, around two rounded corners at `farX`, to its bottom at `nearX`. */
function buildRoundedSide({ top, bottom }, nearX, farX) {
  const cornerX = farX - Math.sign(farX - nearX) * CORNER_RADIUS;
  const topCorner = `Q${farX},${top} ${farX},${top + CORNER_RADIUS}`;
  const bottomCorner = `Q${farX},${bottom} ${cornerX},${bottom}`;
  return `H${cornerX} ${topCorner} V${bottom - CORNER_RADIUS} ${bottomCorner} H${nearX}`;
}

/**
 * Return SVG path data that encloses the bounds `box` and joins them to the side of the bounds `subject`.
 * `attachmentRange` is the [start, end] of the part of that side that the outline occupies, within [-0.5, 0.5].
 */
function buildTwoColumnOutline(box, subject, attachmentRange) {
  const isLeft = box.centreX < subject.centreX;
  const [nearX, farX] = isLeft ? [box.right, box.left] : [box.left, box.right];
  const startX = subject.centreX + (isLeft ? -0.3 : 0.3) * (subject.right - subject.left);
  const [startY, endY] = attachmentRange.map(
    (fraction) => subject.centreY + fraction * 0.6 * (subject.bottom - subject.top),
  );
  const controlX = (startX + nearX) / 2;
  const topCurve = `C${controlX},${startY} ${controlX},${box.top} ${nearX},${box.top}`;
  const bottomCurve = `C${controlX},${box.bottom} ${controlX},${endY} ${startX},${endY}`;
  return `M${startX},${startY} ${topCurve} ${buildRoundedSide(box, nearX, farX)} ${bottomCurve} Z`;
}

/** Return SVG path data that encloses `box` and joins it to `subject` above it, through a strip in the left margin. */
function buildOneColumnOutline(box, subject, attachmentRange) {
  const [innerX, outerX] = attachmentRange.map(
    (fraction) => subject.left + (0.6 - fraction * 0.5) * (box.left - subject.left),
  );
  const [innerY, outerY] = [Math.max(subject.centreY, box.top - CORNER_RADIUS), box.bottom - 2 * CORNER_RADIUS];
  const innerSide = `M${innerX},${subject.centreY} V${innerY} Q${innerX},${box.top} ${box.left},${box.top}`;
  const outerSide = `Q${outerX},${box.bottom} ${outerX},${outerY} V${subject.centreY} Z`;
  return `${innerSide} ${buildRoundedSide(box, box.left, box.right)} ${outerSide}`;
}
