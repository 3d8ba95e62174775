// The entry point of the script that every staff page loads.
import "./confirmation.js";
import "./filters.js";
import "./local-times.js";
import "./polling.js";
