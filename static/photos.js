// The part of page/photos.js that loads lazily, with the first photo.
// The server prepends a declaration of `config`, which holds the limits and the translated messages.
const MAX_SIDE_PX = 1568; // The server downscales to this size.
const MAX_SLICE_ASPECT = 2.6; // The server slices a taller image, so only its width limits the scale.
const MIN_DOWNSCALE_BYTES = 500000;

const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

// Render a preview of each of `photos` in `form`. A photo that the server would reject stays in the
// list, so that the user chooses which to remove.
export function renderPreviews(photos, form) {
  if (!form) return;
  if (!form.querySelector("#chosen")) form.prepend(createElement("div", { id: "chosen" }));
  const removePhoto = (photo) => {
    photos.delete(photo);
    renderPreviews(photos, form);
    form.elements.photos.focus();
  };
  const previews = [...photos].map((photo) => (photo.preview ??= createPreview(photo, removePhoto)));
  form.querySelector("#chosen").replaceChildren(...previews);
  form.elements.text.dispatchEvent(new Event("input", { bubbles: true })); // Saves the draft.
  showValidationError(photos);
  form.onsubmit = (event) => {
    if (!showValidationError(photos)) return;
    event.preventDefault();
    event.stopPropagation();
  };
}

// Check the server's limits before a slow upload. Show and return the error message, if any.
function showValidationError(photos) {
  const { maxCount, maxBytes, tooMany, tooLarge } = config;
  const isTooLarge = [...photos].some(({ file, isDownscaling }) => file.size > maxBytes && !isDownscaling);
  const message = photos.size > maxCount ? tooMany : isTooLarge && tooLarge;
  if (message) document.getElementById("notice").replaceChildren(createElement("p", { id: "photo-problem", className: "card error", textContent: message }));
  else document.getElementById("photo-problem")?.remove();
  return message;
}

function createPreview(photo, onRemove) {
  const { name, type, size } = photo.file;
  const image = createElement("img", { src: URL.createObjectURL(photo.file), alt: name, width: 52, height: 52 });
  const button = createElement("button", { type: "button", title: config.remove, onclick: () => onRemove(photo) });
  button.setAttribute("aria-label", `${config.remove}: ${name}`);
  button.append(image);
  photo.isDownscaling = type === "image/jpeg" && size > MIN_DOWNSCALE_BYTES;
  image.onload = image.onerror = (event) => {
    if (event.type === "load" && photo.isDownscaling) downscalePhoto(photo, image);
    else photo.isDownscaling = false;
    URL.revokeObjectURL(image.src);
  };
  return button;
}

// Only an optimization: uploading a full-size camera file takes a phone many seconds.
function downscalePhoto(photo, image) {
  const { naturalWidth: width, naturalHeight: height } = image;
  const scale = Math.min(1, MAX_SIDE_PX / Math.max(width, Math.min(height, width * MAX_SLICE_ASPECT)));
  const canvas = createElement("canvas", { width: width * scale, height: height * scale });
  const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  const replaceFile = (blob) => {
    // A sent photo must not change, or the server would treat a retry as a different question.
    if (blob?.size < photo.file.size && !photo.id) photo.file = blob;
    photo.isDownscaling = false;
  };
  canvas.toBlob(replaceFile, "image/jpeg", 0.88);
}

// The widget authenticates with a bearer token in `headers`, which an <img> request cannot send.
export function fetchPhotos(headers) {
  document.querySelectorAll("[data-photo]").forEach(async (image) => {
    const url = image.dataset.photo;
    delete image.dataset.photo;
    try {
      const response = await fetch(url, { headers });
      if (!response.ok) throw new Error(`GET ${url} failed: HTTP ${response.status}`);
      image.src = URL.createObjectURL(await response.blob());
    } catch {
      image.dataset.photo = url; // Retry on the next chat:changed event.
    }
  });
}
