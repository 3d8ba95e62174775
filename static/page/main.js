// The entry point of the standalone chat page.
import { emit, on, root, settings } from "./dom.js";
import { closeStream } from "./stream.js";
import "./chat.js";
import "./keyboard.js";
import "./styles.js";
import { toolHandlers } from "./client-tools.js";

window.SupportChat = { tool: (name, handler) => void toolHandlers.set(name, handler) };
// The back/forward cache may restore this page for the next visitor, so it is cached hidden.
addEventListener("pagehide", (event) => (root.hidden ||= event.persisted));
addEventListener("pageshow", (event) => event.persisted && location.reload());
// The visitor has changed. Hide the previous visitor's conversation while the new page loads.
on("chat:unauthorized", () => {
  closeStream();
  root.hidden = true;
  location.replace(settings.home);
});
emit("changed");
