// The entry point of the widget's frame.
import { emit } from "./dom.js";
import "./chat.js";
import "./links.js";
import "./host-messages.js";

emit("changed");
