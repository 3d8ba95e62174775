// Photo attachments for the next question. Previews and resizing are in ../photos.js, which loads lazily.
import { $, clearNotice, on, settings, showError } from "./dom.js";
import { buildUrl, session } from "./requests.js";

const photos = new Set(); // Each has a `file` and, once sent, the `id` of its question.
let fileInput;
let photoModuleUrl = buildUrl("photos.js");

function loadPhotoModule(callback) {
  import(photoModuleUrl).then(callback, () => {
    photoModuleUrl += "#"; // Browsers cache a failed import by URL.
    photos.clear(); // Never upload a photo that has no preview.
    showError(settings.notSent);
  });
}

const updatePreviews = () => loadPhotoModule((module) => module.renderPreviews(photos, $("#ask")));

function addPhotos(files, event) {
  if (!fileInput || !files?.length) return;
  event.preventDefault();
  for (const file of files) photos.add({ file });
  fileInput.value = "";
  clearNotice();
  updatePreviews();
}

function removePhotos(predicate) {
  if (!photos.size) return;
  for (const photo of photos) if (predicate(photo)) photos.delete(photo);
  updatePreviews();
}

on("change", (event) => event.target === fileInput && addPhotos(fileInput.files, event));
on("drop", (event) => event.target.closest("#chatapp") && addPhotos(event.dataTransfer.files, event));
on("dragover", (event) => fileInput && event.dataTransfer.types.includes("Files") && event.preventDefault());
on("paste", (event) => {
  // Copied spreadsheet cells include an image of themselves. Paste those as text.
  const { files, types } = event.clipboardData;
  if (event.target.id === "question" && !(types.includes("text/plain") && types.includes("text/html"))) addPhotos(files, event);
});

on("chat:sending", ({ detail }) => {
  detail.fields.delete("photos");
  if (!detail.form.matches("#ask") || !photos.size) return;
  detail.upload = new FormData();
  detail.fields.forEach((value, name) => detail.upload.set(name, value));
  for (const photo of photos) {
    photo.id = detail.fields.get("id");
    detail.upload.append("photos", photo.file);
  }
});

on("chat:sent", ({ detail: { fields, ok } }) => ok && removePhotos(({ id }) => id === fields.get("id")));

on("chat:changed", () => {
  if (fileInput !== $("#photos")) photos.clear(); // A new composer may belong to another customer.
  fileInput = $("#photos");
  removePhotos(({ id }) => $(`[data-id^="${id}-"]`));
  if ($("[data-photo]")) loadPhotoModule((module) => module.fetchPhotos(session.headers));
});
