// The modules that the standalone page (main.js) and the widget's frame (frame.js) share.
// assets.py concatenates them into one scope, so top-level names must be unique across modules.
import "./stream.js";
import "./forms.js";
import "./live-region.js";
import "./scroll.js";
import "./composer.js";
import "./photos.js";
import "./clipboard.js";
import "./history.js";
import "./local-times.js";
import "./client-tools.js";
import "./escalation.js";
