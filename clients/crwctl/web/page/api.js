// Requests to the JSON API, and polling with retries.

import { getElement } from "./dom.js";

const RETRY_DELAY_MS = 2000;
const SERVER_DOWN_MESSAGE = "Cannot reach `crwctl web`. If you restart it, open the new URL that it prints.";

/** The request was rejected with a 4xx status. A retry would fail in the same way. */
class RequestError extends Error {}
/** The web server or the daemon is down. The request can be retried. */
class UnavailableError extends Error {}

/** GET `api/${endpoint}` and return the parsed body. `null` and `false` values of `query` are omitted. */
export async function fetchJson(endpoint, query, signal) {
  const parameters = Object.entries(query).filter(([, value]) => value !== null && value !== false);
  const rejectAsUnavailable = () => Promise.reject(new UnavailableError(SERVER_DOWN_MESSAGE));
  const url = `api/${endpoint}?${new URLSearchParams(parameters)}`;
  const response = await fetch(url, { signal }).catch(rejectAsUnavailable);
  const body = await response.json().catch(rejectAsUnavailable);
  signal?.throwIfAborted();
  if (response.ok) return body;
  throw new (response.status < 500 ? RequestError : UnavailableError)(body.message);
}

const sleep = (delayMs) => new Promise((resolve) => setTimeout(resolve, delayMs));

async function waitUntilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/** Show `message` in the error banner, or hide the banner if `message` is empty. */
function setErrorBanner(message) {
  const banner = getElement("error-banner");
  banner.hidden = !message;
  if (banner.textContent !== message) banner.textContent = message;
}

/**
 * Call `poll` repeatedly until `signal` aborts. Retry during outages, and pause while the tab is hidden.
 * `poll` returns the delay in ms before its next call, or `undefined` to suspend polling.
 * Returns a function that resumes suspended polling.
 */
export function startPolling(signal, poll, onRequestError = setErrorBanner) {
  let resume = () => {};
  (async () => {
    while (true) {
      await waitUntilVisible();
      if (signal.aborted) return;
      const resumed = new Promise((resolve) => (resume = resolve));
      try {
        const delayMs = await poll();
        setErrorBanner("");
        await (delayMs === undefined ? resumed : sleep(delayMs));
      } catch (error) {
        if (signal.aborted) return;
        if (error instanceof RequestError) return onRequestError(error.message);
        if (!(error instanceof UnavailableError)) throw error;
        setErrorBanner(error.message);
        await sleep(RETRY_DELAY_MS);
      }
    }
  })();
  return () => resume();
}
