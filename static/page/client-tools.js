// Runs pending client tool calls. The server lets only one tab claim each call.
import { $$, generateId, getCursor, on, sleep } from "./dom.js";
import { SLOW_REQUEST_OPTIONS } from "./forms.js";
import { tabState } from "./state.js";
import { buildUrl, sendRequest } from "./requests.js";
import { sendAndStream } from "./stream.js";
import { broadcastChange } from "./tabs.js";

export const toolHandlers = new Map();
const MAX_RESULT_LENGTH = 64000;
const tabId = generateId();
const handledCalls = new Set();

function serializeError(toolCallId, error) {
  // The UTF-8 round trip replaces lone surrogates.
  const text = new TextDecoder().decode(new TextEncoder().encode(String(error?.message ?? error).slice(0, 500)));
  return JSON.stringify({ toolCallId, error: text });
}

// Resolve with the HTTP status of the claim. The tab that sent the question claims first. A tab
// without a handler for `tool` waits, because the page may still register one.
async function claimCall({ call, tool }) {
  if (!tabState.askedHere) await sleep(1000);
  if (!toolHandlers.has(tool)) await sleep(1500);
  return (await sendRequest(buildUrl("claim"), new URLSearchParams({ call, tab: tabId })))?.status;
}

async function runTool({ call, tool, input }) {
  try {
    if (!toolHandlers.has(tool)) throw new Error(`This page has no tool named ${tool}.`);
    const json = JSON.stringify({ toolCallId: call, result: await toolHandlers.get(tool)(JSON.parse(input)) });
    if (json.length > MAX_RESULT_LENGTH) throw new Error("The result is too large.");
    return json;
  } catch (error) {
    return serializeError(call, error);
  }
}

// The tool runs once. `result` is retried until the server accepts it, even if the answer has continued.
async function sendResult(url, toolCallId, result) {
  for (let attempt = 0; attempt < 100; attempt++) {
    const response = await sendAndStream(url, new URLSearchParams({ result }), SLOW_REQUEST_OPTIONS);
    if (response?.status === 400 || response?.status === 413) result = serializeError(toolCallId, "The result is unreadable.");
    else if (response && response.status < 500 && response.status !== 409 && response.status !== 429) return broadcastChange();
    else await sleep(1000);
  }
}

async function handleCall(card) {
  const toolCall = { ...card.dataset };
  const key = card.id + toolCall.call;
  if (handledCalls.has(key)) return;
  handledCalls.add(key);
  const url = buildUrl(`result/${getCursor().split(".")[1]}/${card.closest(".message").id.slice(1)}`);
  const status = await claimCall(toolCall);
  if (status === 200) await sendResult(url, toolCall.call, await runTool(toolCall));
  else setTimeout(() => handledCalls.delete(key), 1000); // Another tab claimed it, or the answer was running.
}

on("chat:changed", () => $$("[data-call]").forEach(handleCall));
