// A confirmation may open under the pointer, so the second click of a double click must not submit it.
import "../page/dialogs.js";

document.addEventListener("click", (event) => event.detail > 1 && event.target.closest(".confirmation form") && event.preventDefault());
