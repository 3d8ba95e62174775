// Converts the server's UTC timestamps to the browser's time zone.
import { $$, on, root } from "./dom.js";

const isToday = (date) => date.toDateString() === new Date().toDateString();

on("chat:changed", () => {
  for (const time of $$("time[datetime]:not([data-local])", root)) {
    const date = new Date(time.dateTime);
    const dateStyle = "day" in time.dataset || !isToday(date) ? "medium" : undefined;
    const timeStyle = "day" in time.dataset ? undefined : "short";
    time.textContent = new Intl.DateTimeFormat(root.lang, { dateStyle, timeStyle }).format(date);
    time.dataset.local = "";
  }
});
