// Calls the AI SDK route as useChat would, and prints the final state as JSON.
// Usage: node run_scenario.js API_URL TOKEN SCENARIO
import { setTimeout as sleep } from "node:timers/promises";
import {
  AbstractChat,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses as hasAllApprovals,
  lastAssistantMessageIsCompleteWithToolCalls as hasAllToolResults,
} from "ai";

const [apiUrl, token, scenarioName] = process.argv.slice(2);
const headers = { Authorization: `Bearer ${token}` };
const clientToolCalls = [];

class ChatState {
  status = "ready";
  messages = [];
  pushMessage = (message) => (this.messages = [...this.messages, message]);
  popMessage = () => (this.messages = this.messages.slice(0, -1));
  replaceMessage = (index, message) => (this.messages = this.messages.with(index, message));
  snapshot = (value) => structuredClone(value);
}

function createChat(url) {
  const chat = new (class extends AbstractChat {})({
    id: "my chat",
    state: new ChatState(),
    transport: new DefaultChatTransport({ api: url, headers }),
    sendAutomaticallyWhen: (options) => hasAllApprovals(options) || hasAllToolResults(options),
    onToolCall({ toolCall: { toolName, toolCallId } }) {
      clientToolCalls.push(toolName);
      chat.addToolOutput({ tool: toolName, toolCallId, output: { mugs: 2 } });
    },
  });
  return chat;
}

const getLastParts = (chat) => chat.messages.at(-1)?.parts ?? [];
const findPart = (chat, state) => getLastParts(chat).find((part) => part.state === state);
const hasAnswerText = (chat, text) =>
  chat.messages.length > 1 && getLastParts(chat).some((part) => part.text?.includes(text));

async function waitUntil(condition) {
  while (!condition()) await sleep(10);
}

const waitUntilDone = (chat) => waitUntil(() => hasAnswerText(chat, "Done.") && chat.status === "ready");

async function respondToApproval(chat, approved) {
  await chat.sendMessage({ text: "Hello" });
  await waitUntil(
    () =>
      findPart(chat, "approval-requested") &&
      chat.status === "ready" &&
      !hasAllToolResults(chat) &&
      !findPart(chat, "input-available"),
  );
  await chat.addToolApprovalResponse({ id: findPart(chat, "approval-requested").approval.id, approved });
  await waitUntilDone(chat);
}

// Posts `action` as a staff member, to the conversation that contains `scenarioName`.
async function postStaffAction(action, fields = {}) {
  const inboxUrl = apiUrl.replace("api/ai-sdk", "staff/");
  const headers = { "X-Staff": "Sam" };
  const inboxHtml = await (await fetch(`${inboxUrl}?q=${scenarioName}`, { headers })).text();
  const [path] = inboxHtml.match(/c\/[0-9a-f]{24}/);
  await fetch(`${inboxUrl}${path}/${action}`, { method: "POST", headers, body: new URLSearchParams(fields) });
}

const scenarios = {
  async takeover(chat) {
    const firstTurn = chat.sendMessage({ text: scenarioName });
    await waitUntil(() => hasAnswerText(chat, "Half"));
    await postStaffAction("take-over");
    await firstTurn;
    const secondTurn = chat.sendMessage({ text: "Who is there?" });
    await waitUntil(() => hasAnswerText(chat, "has joined"));
    await postStaffAction("reply", { text: "Sam is." });
    await secondTurn;
    await postStaffAction("reply", { text: "Fetched." });
    await chat.resumeStream();
    await postStaffAction("reply", { text: "Missed." });
    await postStaffAction("hand-back");
    await chat.sendMessage({ text: "Thanks" });
  },
  async staleApproval(chat) {
    await chat.sendMessage({ text: scenarioName });
    await postStaffAction("take-over");
    await chat.addToolApprovalResponse({ id: getLastParts(chat).at(-1).approval.id, approved: true });
    await waitUntil(() => chat.error);
  },
  ask: (chat) => chat.sendMessage({ text: "Hello" }),
  approve: (chat) => respondToApproval(chat, true),
  decline: (chat) => respondToApproval(chat, false),
  async runClientTool(chat) {
    await chat.sendMessage({ text: "Hello" });
    await waitUntilDone(chat);
  },
  async regenerate(chat) {
    await chat.sendMessage({ text: "Hello" });
    await chat.regenerate();
  },
  async edit(chat) {
    await chat.sendMessage({ text: "Hello" });
    await chat.sendMessage({ text: "Other words", messageId: chat.messages[0].id });
  },
  async stop(chat) {
    chat.sendMessage({ text: "Hello" });
    await waitUntil(() => hasAnswerText(chat, "Half"));
    await chat.stop();
  },
  async reconnect(chat) {
    await chat.resumeStream();
    await scenarios.stop(createChat(`${apiUrl}?resumable=1`));
    const resumedStream = chat.resumeStream();
    await waitUntil(() => getLastParts(chat).some((part) => part.text === "Half"));
    await fetch(`${apiUrl}/${chat.id}/stop`, { method: "POST", headers });
    await resumedStream;
    await chat.resumeStream();
  },
};

const chat = createChat(scenarioName === "reconnect" ? `${apiUrl}?resumable=1` : apiUrl);
await scenarios[scenarioName](chat);
const parts = getLastParts(chat).filter((part) => part.type !== "step-start");
const texts = chat.messages.map((message) => message.parts.map((part) => part.text ?? "").join(""));
console.log(JSON.stringify({ parts, texts, error: chat.error?.message ?? null, clientToolCalls }));
