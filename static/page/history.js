// Opens and closes the conversation history, which is displayed instead of the conversation.
import { $, on, restoreFocus } from "./dom.js";

function closeHistory() {
  $("#panel").replaceChildren();
  restoreFocus();
}

on("chat:sent", ({ detail: { form, ok } }) => {
  // An open confirmation would cover the error.
  if (!ok) return form.closest("#past dialog")?.close();
  if (form.matches(".open, #new-chat")) closeHistory();
  else if (form.getAttribute("action").includes("chats")) $("#past-title")?.focus();
});

on("click", (event) => {
  if (event.target.id !== "leave-past") return;
  event.preventDefault();
  closeHistory();
});
