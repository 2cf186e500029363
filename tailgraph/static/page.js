"use strict";
// The entry point of the page: it renders the conversation, profile and tail penalty slider, and sends their requests.

let session = loadSession();
let runInfo = null; // the response of GET /about, and the `runName` that served it
let displayedListKey = null; // identifies the request of the displayed cards, apart from its excluded items
let isUpdatePending = false;
let isRequestInFlight = false;

const cardList = new CardList({
  onSelect(item) {
    session.selectedItemId = item.item_id;
    saveSession(session);
  },
  onRemove: (item) => updateProfile(() => session.excludedItems.set(item.item_id, item.title)),
  onRestore: (item) => updateProfile(() => session.excludedItems.delete(item.item_id)),
});

const isAwaitingReply = () => session.messages.at(-1)?.role === "user";

/** Save `session` and update the cards. Requests are sequential, so a stale response never replaces a newer one. */
async function updateRecommendations() {
  saveSession(session);
  isUpdatePending = true;
  if (isRequestInFlight) return;
  isRequestInFlight = true;
  getElement("cards").setAttribute("aria-busy", true);
  while (isUpdatePending) {
    isUpdatePending = false;
    await requestRecommendations(session);
  }
  isRequestInFlight = false;
  getElement("cards").setAttribute("aria-busy", false);
}

/** Send one request for `requestSession` and show the result, unless the session has been reset in the meantime. */
async function requestRecommendations(requestSession) {
  const { messages, userId, likedItems, excludedItems, tail } = requestSession;
  const isChat = isAwaitingReply();
  const listRequest = {
    // The reply to the last user message is omitted, because its titles would count as already mentioned.
    messages: messages.slice(0, messages.findLastIndex(({ role }) => role === "user") + 1),
    user_id: userId,
    tail,
    items: [...likedItems.keys()],
  };
  try {
    if (!runInfo) await loadRunInfo();
    if (requestSession !== session) return;
    const body = { ...listRequest, exclude: [...excludedItems.keys()] };
    const result = await api.sendRequest(isChat ? "chat" : "recommend", body);
    if (api.runName !== runInfo.runName) await loadRunInfo();
    if (requestSession !== session) return;
    if (isChat) appendMessage({ role: "assistant", text: result.reply });
    getElement("error-message").textContent = result.unknown_ids.length
      ? `The service does not know these ids, and has skipped them: ${result.unknown_ids.join(", ")}`
      : "";
    const listKey = JSON.stringify(listRequest);
    cardList.showItems(result.items, {
      isNewList: listKey !== displayedListKey,
      excludedItems,
      selectedItemId: session.selectedItemId,
      levelCount: runInfo.popularity_levels,
    });
    if (displayedListKey === null) explanationPanel.applyHistoryState(); // reopens the dialog after a reload
    displayedListKey = listKey;
  } catch (error) {
    if (requestSession !== session) return;
    if (isChat) undoLastMessage();
    getElement("error-message").textContent = error.message;
  }
}

/** Fetch and render the description of the served run. Start a new session if its dataset is not that of `session`. */
async function loadRunInfo() {
  const isFirstLoad = !runInfo;
  runInfo = { ...(await api.sendRequest("about")), runName: api.runName };
  const itemCountLabel = createElement("span", {}, ` · ${formatCount(runInfo.items, "item")}`);
  getElement("run").replaceChildren(`${runInfo.dataset} · ${runInfo.model}`, itemCountLabel);
  getElement("run").title = runInfo.run;
  getElement("level-count").textContent = runInfo.popularity_levels;
  getElement("tail-help").hidden = false;
  const createExample = (text) =>
    createElement("li", {}, createElement("button", { type: "button", onclick: () => sendMessage(text) }, text));
  getElement("examples").replaceChildren(...runInfo.examples.map(createExample));
  if (isFirstLoad) getElement("profile").open = !runInfo.dialogues;
  renderTailSlider();

  const previousDataset = (session.dataset ??= runInfo.dataset);
  saveSession(session);
  if (previousDataset === runInfo.dataset) return;
  if (isAwaitingReply()) undoLastMessage();
  startSession({ ...createSession(runInfo.dataset), draft: session.draft });
  getElement("notice").textContent =
    `The service now serves ${runInfo.dataset} instead of ${previousDataset}, so the page has started over.`;
}

function sendMessage(text) {
  if (!text.trim() || isAwaitingReply()) return;
  if (getElement("welcome").contains(document.activeElement)) getElement("log").focus({ preventScroll: true });
  getElement("notice").textContent = "";
  setDraft("");
  session.selectedItemId = null;
  appendMessage({ role: "user", text: text.trim(), shown: cardList.getItems().map((item) => item.item_id) });
  updateRecommendations();
}

function setDraft(text) {
  getElement("message").value = session.draft = text;
}

const createBubble = ({ role, text }) =>
  createElement(`p.bubble.${role}`, {}, createElement("span.visually-hidden", {}, `${role}: `), text);

function appendMessage(message) {
  session.messages.push(message);
  saveSession(session);
  getElement("log").append(createBubble(message));
  updateConversationPane();
}

/**
 * Remove the message whose request failed, and restore it to the input field, if that is empty, for editing.
 * This does not save `session`: a reload can itself fail the request, and must then find the message to send it again.
 */
function undoLastMessage() {
  const { text } = session.messages.pop();
  setDraft(session.draft || text);
  getElement("log").lastChild.remove();
  updateConversationPane();
}

function updateConversationPane() {
  getElement("welcome").hidden = session.messages.length > 0;
  getElement("send").setAttribute("aria-disabled", isAwaitingReply());
  const viewport = getElement("log-viewport");
  viewport.scrollTop = session.messages.length ? viewport.scrollHeight : 0;
}

/** Call `applyChange`, which modifies `session`, then render the profile and update the recommendations. */
function updateProfile(applyChange) {
  applyChange();
  const { userId, likedItems, excludedItems } = session;
  const createChip = (className, text, removeEntry) => {
    const onclick = () => {
      getElement("profile").querySelector("summary").focus();
      updateProfile(removeEntry);
    };
    const button = createElement("button.remove", { type: "button", "aria-label": `Remove ${text}`, onclick }, "×");
    return createElement(`li.${className}`, {}, createElement("span", {}, text), button);
  };
  getElement("profile-chips").replaceChildren(
    ...(userId === null ? [] : [createChip("known-user", `User ${userId}`, () => (session.userId = null))]),
    ...[...likedItems].map(([id, title]) => createChip("liked", title, () => likedItems.delete(id))),
    ...[...excludedItems].map(([id, title]) => createChip("excluded", `Not ${title}`, () => excludedItems.delete(id))),
  );
  const summaryParts = [
    userId !== null && `user ${userId}`,
    likedItems.size && `${likedItems.size} liked`,
    excludedItems.size && `${excludedItems.size} left out`,
  ];
  getElement("profile-summary").textContent = summaryParts.filter(Boolean).join(" · ") || "a new user";
  updateRecommendations();
}

function renderTailSlider() {
  const [slider, tail] = [getElement("tail"), session.tail ?? runInfo?.tail ?? 0];
  slider.value = tail;
  getElement("tail-value").value = tail.toFixed(2);
  slider.style.setProperty("--filled-percent", `${(100 * slider.value) / slider.max}%`);
}

/** Make `newSession` the current session, and render every field from it. */
function startSession(newSession) {
  session = newSession;
  displayedListKey = null;
  for (const id of ["item-search", "user-search"]) getElement(id).value = "";
  for (const id of ["error-message", "notice"]) getElement(id).textContent = "";
  setDraft(session.draft);
  getElement("log").replaceChildren(...session.messages.map(createBubble));
  updateConversationPane();
  renderTailSlider();
  explanationPanel.resetView();
  updateProfile(() => {});
}

const fetchMatches = (path, query) => api.sendRequest(`${path}?${new URLSearchParams({ q: query, k: 6 })}`);

/**
 * Return the users whose ids start with `query`, ignoring case. A service without a token lists no ids, so `query` must
 * then be a complete id, which is tried as typed, in lower case and in upper case.
 */
async function findUsers(query) {
  try {
    return (await fetchMatches("users", query)).users.map((label) => ({ label }));
  } catch (error) {
    if (error.status !== 403) throw error;
  }
  for (const userId of new Set(query ? [query, query.toLowerCase(), query.toUpperCase()] : [])) {
    const result = await api.sendRequest("recommend", { user_id: userId, k: 1, reasons: false });
    if (!result.unknown_ids.length) return [{ label: userId }];
  }
  throw new Error("Type a known user's complete id. To search users, start the service with TAILGRAPH_TOKEN.");
}

/** Ignore the second click of a double click if the first one has put another element under the pointer. */
function ignoreRetargetedClicks() {
  let firstTarget = null;
  const filterClick = (event) => {
    if (event.detail <= 1) firstTarget = event.target;
    if (event.target === firstTarget) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", filterClick, { capture: true });
}

attachAutocomplete(
  getElement("item-search"),
  async (query) =>
    query ? (await fetchMatches("items", query)).items.map((item) => ({ ...item, label: item.title })) : [],
  (item) => updateProfile(() => session.likedItems.set(item.item_id, item.title)),
);
attachAutocomplete(getElement("user-search"), findUsers, (user) => updateProfile(() => (session.userId = user.label)));
getElement("composer").onsubmit = (event) => {
  event.preventDefault();
  sendMessage(getElement("message").value);
};
getElement("message").oninput = ({ target }) => {
  session.draft = target.value;
  saveSession(session);
};
getElement("tail").oninput = ({ target }) => {
  session.tail = target.valueAsNumber;
  renderTailSlider();
  updateRecommendations();
};
getElement("reset").onclick = () => startSession(createSession(runInfo?.dataset ?? null));
ignoreRetargetedClicks();
startSession(session);
