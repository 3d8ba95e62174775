// `popovertarget` opens a dialog without JavaScript, but iOS 16 lacks the Popover API. With JavaScript,
// use showModal(), which every supported browser has. The staff pages load this too, so it has no imports.
document.addEventListener("click", (event) => {
  const dialog = document.getElementById(event.target.closest(".chatapp [popovertarget]")?.getAttribute("popovertarget"));
  if (!dialog?.showModal) return;
  event.preventDefault();
  if (dialog.open) dialog.close();
  else dialog.showModal();
});
