// Submits the inbox filters when a checkbox changes, with the browser's time zone for the date range.
const filterForm = document.getElementById("filters");

if (filterForm) {
  filterForm.elements.zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
  filterForm.addEventListener("change", ({ target }) => {
    // A date input fires `change` for every digit typed, so dates apply only on Search.
    if (target.type === "checkbox") filterForm.requestSubmit();
  });
}
