// Requests to the chat server. Each carries the page's cursor, and is retried on a network error.
import { getCursor, settings, sleep } from "./dom.js";

// `headers` authenticates the visitor where cookies cannot. It is replaced when the visitor changes,
// and responses to requests that used the previous object are discarded.
export const session = { headers: {} };

// Return the URL of `path` under the chat's prefix, with this page's language in the query string.
export function buildUrl(path) {
  const baseUrl = new URL(settings.home, location);
  return new URL(path + baseUrl.search, baseUrl);
}

// POST `body`, or GET if there is none. Resolve with `{ ok, status, stream, html, abort }`, or with
// undefined if every attempt fails. Retries are safe, because the server deduplicates requests.
export async function sendRequest(url, body, { retryDelays = [300, 1000, 2500], timeoutMs = 15000 } = {}) {
  const sessionHeaders = session.headers;
  const headers = { ...sessionHeaders, "Chat-Seen": getCursor() ?? "nobody..0" };
  for (const delay of [...retryDelays, 0]) {
    const controller = new AbortController();
    const timer = setTimeout(() => controller.abort(), timeoutMs);
    try {
      const response = await fetch(url, { method: body ? "POST" : "GET", body, headers, signal: controller.signal });
      const abort = () => controller.abort();
      if (sessionHeaders !== session.headers) return abort();
      // A response without this header came from a proxy or a captive portal.
      if (response.headers.has("Chat-Reply")) {
        const isStream = response.headers.get("Content-Type")?.includes("event-stream");
        const html = isStream ? "" : await response.text();
        return { ok: response.ok, status: response.status, stream: isStream && response, html, abort };
      }
    } catch {
    } finally {
      clearTimeout(timer);
    }
    await sleep(delay);
    if (sessionHeaders !== session.headers) return;
  }
}
