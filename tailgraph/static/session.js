"use strict";
// The state that the user has entered. It is stored in `sessionStorage`, so it survives a reload within the tab.

const SESSION_STORAGE_KEY = "session";
const SESSION_FORMAT_VERSION = 1;

/** Return an empty session for `dataset`, which is null until the service has named it. */
const createSession = (dataset) => ({
  dataset, // item and user ids are only valid in this dataset
  messages: [], // {role, text}; a user's message also has `shown`, the ids of the cards when it was sent
  draft: "", // the text of the message field
  userId: null,
  likedItems: new Map(), // item id to title
  excludedItems: new Map(), // item id to title
  tail: null, // null selects the run's default
  selectedItemId: null, // while no card has this id, the first card is explained
});

function saveSession(session) {
  const stored = {
    version: SESSION_FORMAT_VERSION,
    session: { ...session, likedItems: [...session.likedItems], excludedItems: [...session.excludedItems] },
  };
  sessionStorage.setItem(SESSION_STORAGE_KEY, JSON.stringify(stored));
}

/** Return the stored session, or an empty one if it is absent, is not JSON or has another format version. */
function loadSession() {
  try {
    const { version, session } = JSON.parse(sessionStorage.getItem(SESSION_STORAGE_KEY)) ?? {};
    if (version === SESSION_FORMAT_VERSION) {
      return { ...session, likedItems: new Map(session.likedItems), excludedItems: new Map(session.excludedItems) };
    }
  } catch {
    // Another application on the same origin may have written this key.
  }
  return createSession(null);
}
