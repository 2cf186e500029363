"use strict";
// The HTTP client of the page. On status 401 it prompts for the token and repeats the request.

const REQUEST_TIMEOUT_MILLISECONDS = 30_000;

const api = {
  runName: null, // the run that served the last successful response
  tokenPrompt: null, // the promise of the open token dialog, shared by concurrent requests

  /** Send a GET, or a POST if there is a `body`, and return the JSON. A thrown error has a message for the user. */
  async sendRequest(path, body) {
    const token = sessionStorage.getItem("token");
    const response = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MILLISECONDS),
    }).catch(() => {
      throw new Error("The service does not answer. Is tailgraph serve still running?");
    });
    if (response.status === 401) {
      await (this.tokenPrompt ??= this.promptForToken(token));
      return this.sendRequest(path, body);
    }
    const result = await response.json().catch(() => ({}));
    if (!response.ok) {
      const message = result.detail ?? `The service answered with status ${response.status}.`;
      throw Object.assign(new Error(message), { status: response.status });
    }
    this.runName = response.headers.get("Tailgraph-Run");
    return result;
  },

  /** Open the token dialog and store the entered token for this tab. `rejectedToken` is null on the first attempt. */
  async promptForToken(rejectedToken) {
    if (rejectedToken) getElement("token-hint").textContent = "That token was not accepted. Try again.";
    const [dialog, input] = [getElement("token-dialog"), getElement("token")];
    dialog.showModal();
    await new Promise((resolve) => (dialog.onclose = resolve));
    if (input.validity.valid) sessionStorage.setItem("token", input.value.trim());
    input.value = "";
    this.tokenPrompt = null;
  },
};
