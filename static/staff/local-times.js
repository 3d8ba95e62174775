// Converts the server's UTC timestamps to the browser's time zone.
function formatLocalTime(date) {
  const now = new Date();
  const day = date.toDateString() === now.toDateString() ? {} : { day: "numeric", month: "short" };
  const year = date.getFullYear() === now.getFullYear() ? {} : { year: "numeric" };
  return date.toLocaleString([], { ...day, ...year, hour: "numeric", minute: "2-digit" });
}

function renderLocalTimes() {
  for (const time of document.querySelectorAll('time[datetime*="T"]:not([data-shown])')) {
    time.dataset.shown = "";
    time.textContent = formatLocalTime(new Date(time.dateTime));
  }
}

renderLocalTimes();
// A morph restores the server's text in an existing element, and removes its `data-shown`.
const observerOptions = { childList: true, subtree: true, attributeFilter: ["data-shown"] };
new MutationObserver(renderLocalTimes).observe(document.body, observerOptions);
